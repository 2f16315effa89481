-- Lists the first scheduled turns of a chat, or of all chats, and counts them all. Writes nothing.
-- Input: chat, limit.
-- Output: total, turns.

local key = args.chat and K.upcoming(args.chat) or K.scheduled
local rows = {}
for _, turn in ipairs(call('ZRANGE', key, 0, args.limit - 1)) do
  local t = fields(K.turn(turn), 'chat', 'scheduled_for', 'source', 'preview')
  if t.chat then
    rows[#rows + 1] = named{turn = turn, chat = t.chat, at = t.scheduled_for, source = t.source, preview = t.preview}
  end
end
return named{total = call('ZCARD', key), turns = rows}
