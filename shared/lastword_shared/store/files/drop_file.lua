-- Removes some files of a turn.
-- Input: refs, turn.
-- Output: none.
-- Includes: pieces.

for _, ref in ipairs(args.refs) do drop_pieces(K.files(args.turn), ref) end
