-- Where a new follower of a chat may begin.
-- Input: chat, turn.
-- Output: last, starts.
-- Includes: jobs.

local chat, starts = args.chat, {}

local function include(turn)
  local id = turn and call('HGET', K.turn(turn), 'start_id')
  if id then starts[#starts + 1] = id end
end

include(args.turn)
include(call('ZRANGE', K.turns(chat), -1, -1)[1])
for _, turn in ipairs(call('ZRANGE', K.open(chat), 0, -1)) do
  if is_unfinished(call('HGET', K.turn(turn), 'state')) then include(turn) end
end
local last = call('XREVRANGE', K.events(chat), '+', '-', 'COUNT', 1)[1]
return named{last = last and last[1] or '0-0', starts = starts}
