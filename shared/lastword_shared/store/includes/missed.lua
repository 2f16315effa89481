-- What a chat's agent has missed: the messages of a pause, and whatever staff wrote. The chat lists
-- their turns until an answer that has read them is in the history.
-- Includes: chat_memory, erasure_marks, jobs, requests, turn_end.

local MOST_MISSED = 500
local MISSED_IN_A_STEP = 50

-- Lets a turn expire that was kept only for a pause, and tells whether it has just done so.
local function expire_missed(turn)
  if call('PTTL', K.turn(turn)) ~= -1 then return false end
  local state = call('HGET', K.turn(turn), 'state')
  if state == 'delivered' or state == 'dead' then expire_turn(turn) end
  return call('PTTL', K.turn(turn)) ~= -1
end

local function drop_missed(chat, turns)
  for _, turn in ipairs(turns) do
    if call('ZREM', K.missed(chat), turn) == 1 then expire_missed(turn) end
  end
end

-- Lists a turn, and returns its place. That is a time in microseconds, which rises strictly.
local function note_missed(chat, turn)
  local latest = tonumber(call('ZRANGE', K.missed(chat), -1, -1, 'WITHSCORES')[2]) or 0
  local place = int(math.max(1000 * now, latest + 1))
  call('ZADD', K.missed(chat), place, turn)
  drop_missed(chat, call('ZRANGE', K.missed(chat), 0, -MOST_MISSED - 1))
  return place
end

-- The fingerprints of a question's sender and of all whom it quotes, with spaces between them.
local function people_in(turn)
  local request, people = request_fields(turn, 'sender', 'message'), {}
  local function add(person)
    if (person or '') ~= '' then people[#people + 1] = fingerprint(person) end
  end
  add(request.sender)
  for _, passage in ipairs(request.message and cjson.decode(request.message).passages or {}) do add(passage.author.id) end
  return table.concat(people, ' ')
end

local function missed_by(turn)
  local turns = {}
  for each in string.gmatch(request_fields(turn, 'missed').missed or '', '%S+') do turns[#turns + 1] = each end
  return turns
end

-- Notes that a model has refused a question with its missed turns. The fault may be the question's,
-- so they go with one more. They are then dropped, or one of them could fail every later question.
local function note_refused_with(question)
  for _, turn in ipairs(missed_by(question)) do
    local chat = call('HGET', K.turn(turn), 'chat')
    if chat and call('HSETNX', K.turn(turn), 'was_refused', 1) == 0 then drop_missed(chat, {turn}) end
  end
end

-- Whether a turn is a message of the present pause, which its sender may still edit.
local function waits_for_staff(chat, turn)
  local missed_at, paused = call('HGET', K.turn(turn), 'missed_at'), call('HGET', K.state(chat), 'paused')
  return missed_at and paused and tonumber(missed_at) >= tonumber(paused)
end

-- Hands them to a question that starts, behind those that it had when it was asked before. One that
-- is still being written is left for the next question. The request also notes whose words they
-- hold, since its answer must be erased with any of those people, and may outlast their turns.
local function attach_missed(chat, question)
  local listed = call('ZRANGE', K.missed(chat), 0, -1)
  if not listed[1] or call('HGET', K.turn(question), 'resumes') then return end
  local turns, people, is_attached = missed_by(question), {}, {}
  local function add_people(fingerprints)
    for person in string.gmatch(fingerprints or '', '%S+') do
      if not is_attached[person] then people[#people + 1], is_attached[person] = person, true end
    end
  end
  add_people(request_fields(question, 'missed_people').missed_people)
  for _, turn in ipairs(turns) do is_attached[turn] = true end
  for _, turn in ipairs(listed) do
    local t = fields(K.turn(turn), 'state', 'people')
    if not (is_attached[turn] or is_unfinished(t.state)) then turns[#turns + 1] = turn end
    add_people(t.people)
  end
  local missed = table.concat(turns, ' ', math.max(1, #turns - MOST_MISSED + 1))
  call('HSET', K.request(request_of(question)), 'missed', missed, 'missed_people', table.concat(people, ' '))
end

-- Notes that staff write a turn. In a paused chat, that puts off the end. It answers whoever waits,
-- unless the agent is not to know of it.
local function note_staff(chat, turn, author, remember)
  call('HSET', K.turn(turn), 'author', author)
  if remember then note_missed(chat, turn) end
  if not is_paused(chat) then return end
  call('HSET', K.state(chat), 'pause_answered_by', author, 'pause_answered_at', int(now))
  if remember then call('HDEL', K.state(chat), 'pause_waiting_from') end
  call('ZADD', K.pause_ends, int(now + call('HGET', K.state(chat), 'pause_ms')), chat)
end
