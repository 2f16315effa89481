-- Stores ARGV[2] as a piece of a file that was a single field, unless the turn's files are gone. The
-- field goes with the last piece.
-- Input: turn, ref, piece, pieces.
-- Output: none.
-- Includes: pieces.

local key = K.files(args.turn)
if call('EXISTS', key) == 0 then return end
put_piece(key, args.ref)
if args.piece + 1 == args.pieces then call('HDEL', key, args.ref) end
