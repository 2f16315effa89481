-- Notes that a person was erased from a chat, so that each running attempt must read its turn and
-- the history again before it stores anything. See publish.lua. The reason of a pause goes, since
-- it may be about them.
-- Input: chat.
-- Output: none.

local key = K.state(args.chat)
call('HDEL', key, 'pause_reason')
local before = tonumber(call('HGET', key, 'erased_at')) or 0
if call('EXISTS', key) == 1 then call('HSET', key, 'erased_at', int(math.max(now, before + 1))) end
