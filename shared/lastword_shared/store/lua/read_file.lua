-- Reads one piece of a file, and says how many pieces it has. A large file that version 1 stored in
-- one field is read in slices of the same size.
local key, piece = K.files(args.turn), args.piece
local whole = call('HGET', key, args.ref)
if whole then
  return {math.ceil(#whole / args.size), string.sub(whole, piece * args.size + 1, (piece + 1) * args.size)}
end
local found = call('HMGET', key, args.ref .. ':pieces', args.ref .. ':' .. piece)
return found[1] and found[2] and {tonumber(found[1]), found[2]}
