-- What a chat remembers, and for how long.
-- Includes: journal, paging.

-- Whether staff answer the chat, and not its agent.
local function is_paused(chat)
  return call('HGET', K.state(chat), 'paused') ~= false
end

local function keep_chat(chat)
  for _, key in ipairs({K.state, K.history, K.turns, K.seen, K.missed}) do call('PERSIST', key(chat)) end
end

-- A chat's keys expire only while it has no open turn, no open prompt and no pause.
local function expire_if_settled(chat)
  if call('EXISTS', K.open(chat)) == 1 then return end
  call('PEXPIRE', K.events(chat), REPLAY)
  if call('EXISTS', K.asking(chat)) == 1 or is_paused(chat) then return end
  for _, key in ipairs({K.state, K.history, K.seen, K.missed}) do call('PEXPIRE', key(chat), RETENTION) end
  call('PEXPIRE', K.turns(chat), int(longest_stay()))
end

-- True the first time that it is asked about an update.
local function first_sight(chat, update)
  drop_until(K.seen(chat), int(now - 2 * 86400000))
  return call('ZADD', K.seen(chat), 'NX', int(now), update) == 1
end

-- Whether a turn's id has been used, also by a turn that has been shed or erased since.
local function is_known(chat, turn)
  return call('EXISTS', K.turn(turn), K.request(turn)) > 0 or call('ZSCORE', K.seen(chat), turn) ~= false
end

-- Lists a thread's message under its room, since a deletion may not say in which thread it was.
local function note_thread(chat, mark)
  local MOST, DAY, room = 500, 86400000, string.match(chat, '^([^:]*:[^:]*):')
  if not room then return end
  local key = K.threaded(room)
  call('ZADD', key, int(now), chat .. '\t' .. mark)
  for _, surplus in ipairs(call('ZRANGE', key, 0, -MOST - 1)) do call('ZREM', key, surplus) end
  call('PEXPIRE', key, int(math.min(RETENTION, DAY)))
end

-- Whether the platform has said that the message with this mark was deleted.
local function was_deleted(chat, mark)
  return call('ZSCORE', K.seen(string.match(chat, '^[^:]*:[^:]*')), 'deleted:' .. mark) ~= false
end

-- Notes that a message is a part of a turn's question, so that its edits can find their way.
local function note_asked(chat, turn, mark)
  first_sight(chat, mark)
  note_thread(chat, mark)
  call('HSET', K.request(turn), 'marks', (call('HGET', K.request(turn), 'marks') or '') .. mark .. '\n')
end
