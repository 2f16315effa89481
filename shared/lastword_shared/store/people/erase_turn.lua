-- Erases one turn of a chat that goes on, with its pages if that is hosted.
-- Input: turn, pages, chat.
-- Output: 1 if there was such a turn.
-- Includes: chat_memory, hosted, inbox, turn_end.

local turn = args.turn
if not delete_turn(chat, turn) then return 0 end
local has_pages = false
for _, id in ipairs(call('ZRANGE', order, 0, -1)) do
  if string.sub(id, 1, #args.pages) == args.pages then
    drop_entry(id)
    has_pages = true
  end
end
if has_pages then announce() end
call('LREM', K.inbox(chat), 0, turn)
start_next_question(chat)
-- Its id stays among the handled updates, so that a repeat of its message does not bring it back.
call('ZADD', K.seen(chat), int(now), turn)
expire_if_settled(chat)
return 1
