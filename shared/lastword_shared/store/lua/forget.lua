-- Erases one chat with its turns, and returns how many those were. Its producer and its owner are
-- fenced by this, since the attempt and the token that they write under are gone.
local chat = args.chat
local turns = 0
for _, turn in ipairs(call('ZRANGE', K.turns(chat), 0, -1)) do
  turns = turns + call('DEL', K.turn(turn))
  call('DEL', K.files(turn))
  dequeue(turn)
  for _, key in ipairs({K.unacked, K.finals, K.failed, K.dead}) do call('ZREM', key, turn) end
end
for _, key in ipairs({K.events, K.state, K.inbox, K.history, K.turns, K.open, K.seen, K.parked}) do
  call('DEL', key(chat))
end
call('DEL', K.overheard(chat))
call('ZREM', K.due, chat)
for _, worker in ipairs(call('ZRANGE', K.workers, 0, -1)) do
  call('LREM', K.bell(string.match(worker, ' (.*)')), 0, chat)
end
return turns
