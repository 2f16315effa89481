-- Removes some files of a turn, whole or in pieces, even if their last pieces never came.
-- Input: turn, refs.
local key = K.files(args.turn)
for _, ref in ipairs(args.refs) do
  call('HDEL', key, ref, ref .. ':pieces')
  local piece = 0
  while call('HDEL', key, ref .. ':' .. piece) == 1 do piece = piece + 1 end
end
