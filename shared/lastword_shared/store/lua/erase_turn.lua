-- Erases one turn of a chat that goes on. Answers 0 for one that is still open or awaits a decision.
local chat, turn = args.chat, args.turn
if call('ZSCORE', K.open(chat), turn) or has_open_prompts(turn) then return 0 end
call('DEL', K.turn(turn), K.files(turn))
for _, key in ipairs({K.turns(chat), K.dead, K.failed}) do call('ZREM', key, turn) end
-- Its id stays among the handled updates, so that a repeat of its message does not bring it back.
call('ZADD', K.seen(chat), int(now), turn)
expire_if_settled(chat)
return 1
