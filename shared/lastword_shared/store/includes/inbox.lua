-- How a chat's questions reach its agent one at a time, unless the chat is paused.
-- Includes: chat_memory, events, jobs, journal, missed, requests, running_turn, turn_state.

local NO_ANSWER = '{"segments":[],"status":"done","media":[],"notice":""}'

-- Ends a question with a final that shows nothing, and keeps it for the agent unless /new came later.
local function leave_to_staff(chat, turn)
  local key = K.turn(turn)
  start_attempt(chat, turn, 'pause')
  move(turn, 'finish')
  call('HSET', key, 'final', NO_ANSWER, 'status', 'done', 'finished_at', int(now), 'missed_at', int(now))
  call('HSET', key, 'people', people_in(turn))
  call('HDEL', key, 'lease_until')
  drop_steps(chat, key)
  call('ZADD', K.finals, int(now), turn)
  append_final(chat, turn, NO_ANSWER)
  dequeue(turn)
  journal('turn.missed', chat, {turn = turn})
  local new_at = tonumber(call('HGET', K.state(chat), 'new_at')) or 0
  if tonumber(call('HGET', key, 'accepted_at')) >= new_at then
    call('HSETNX', K.state(chat), 'pause_waiting_from', note_missed(chat, turn))
  end
end

-- Takes a question from the agent. One that has begun is stopped, since only a worker can say what
-- it has done. True if the turn has ended.
local function take_over(chat, turn)
  local t = fields(K.turn(turn), 'state', 'first_text_at', 'resumes', 'taken_over_at')
  if not is_unfinished(t.state) or request_fields(turn, 'kind').kind ~= 'question' then return false end
  -- The checkpoint may be a megabyte, so it is read last.
  if not (t.first_text_at or t.resumes or t.taken_over_at or call('HGET', K.turn(turn), 'checkpoint')) then
    leave_to_staff(chat, turn)
    return true
  end
  if call('HSETNX', K.turn(turn), 'taken_over_at', int(now)) == 1 then stop_turn(turn) end
  call('HSETNX', K.state(chat), 'pause_waiting_from', int(1000 * now))
  return false
end

-- Gives the agent the chat's next question, unless it is still on one. True if it did. Every question
-- passes here, so no other place need ask whether the chat is paused.
local function start_next_question(chat)
  local state = fields(K.state(chat), 'answering', 'paused')
  for _, waiting in ipairs(state.paused and turns_in_inbox(chat) or {}) do
    if take_over(chat, waiting) then call('LREM', K.inbox(chat), 1, waiting) end
  end
  if state.answering and is_unfinished(call('HGET', K.turn(state.answering), 'state')) then return false end
  local turn = call('LPOP', K.inbox(chat))
  if turn and state.paused and take_over(chat, turn) then turn = false end -- The sweep goes on with a long inbox.
  if turn then
    call('HSET', K.state(chat), 'answering', turn)
    attach_missed(chat, turn)
    enqueue(turn)
  else
    call('HDEL', K.state(chat), 'answering')
  end
  return turn ~= false
end

-- Puts a turn at the end of its chat's inbox.
local function queue_question(chat, turn)
  call('RPUSH', K.inbox(chat), turn)
  start_next_question(chat)
end
