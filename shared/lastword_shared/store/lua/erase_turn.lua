-- Erases one turn of a chat that goes on. Returns 1 if there was such a turn.
-- include lib_erase
local chat, turn = args.chat, args.turn
if not erase_turn(chat, turn) then return 0 end
call('LREM', K.inbox(chat), 0, turn)
advance(chat)
-- Its id stays among the handled updates, so that a repeat of its message does not bring it back.
call('ZADD', K.seen(chat), int(now), turn)
expire_if_settled(chat)
return 1
