-- Lists the first scheduled turns of a chat, or of all chats, and counts them all. Writes nothing.
-- Input: chat, limit.
-- Output: total, turns.

local key = args.chat and K.upcoming(args.chat) or K.scheduled
local rows = {}
for _, turn in ipairs(call('ZRANGE', key, 0, args.limit - 1)) do
  local t = fields(K.turn(turn), 'chat', 'scheduled_for', 'source', 'preview', 'cron', 'time_zone', 'about', 'setting')
  t.turn = turn
  if t.chat then rows[#rows + 1] = named(t) end
end
return named{total = call('ZCARD', key), turns = rows}
