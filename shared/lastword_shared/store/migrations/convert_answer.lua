-- Replaces an entry of a hosted chat with ARGV[2], unless it is gone, and names its turn.
-- Input: chat, id, turn.
-- Output: none.

local entries = K.hosted(args.chat)
if call('HGET', entries, args.id) then
  call('HSET', entries, args.id, ARGV[2], args.id .. ':turn', args.turn)
end
