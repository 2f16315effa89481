-- Stores an entry of `schedules` over what it was before. It keeps its latest firings and, unless its
-- cron or its zone has changed, a time that it has missed. A message's final is ARGV[2].
-- Input: chat, turn, given.
-- Output: none.
-- Includes: scheduled.

local chat, turn, given = args.chat, args.turn, args.given
local t = read_scheduled(turn)
if t.cron == given.fields.cron and t.time_zone == given.fields.time_zone then
  given.at = tonumber(t.scheduled_for)
end
call('DEL', K.turn(turn), K.request(turn))
schedule(chat, turn, given, ARGV[2])
set_fields(K.turn(turn), {latest = t.latest or nil, latest_dead = t.latest_dead or nil})
call('ZADD', K.configured, 0, turn)
