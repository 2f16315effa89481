-- Gives a paused chat back to its agent, which then answers whoever still waits. With `notice` the
-- pause ends only if its time is up, and the chat is told. With `by_turn`, only if that turn made it.
-- Input: chat, means, token, by_turn, notice, so_far.
-- Output: 1 if it ended a pause. Or a list, for a further step, which only lets turns expire.
-- Includes: chat_memory, finish, inbox, jobs, journal, missed, requests, sent_turns, turn_state.

local MOST_ANSWERED = 20
local chat, key, notice = args.chat, K.state(args.chat), args.notice
local state = fields(key, 'paused', 'pause_turn', 'pause_waiting_from', 'pause_answered_at')

-- The chat stays due until all that the pause kept can expire, so the watchdog takes any lost step.
local function let_the_missed_expire(verdict)
  local expired = 0
  for _, turn in ipairs(call('ZRANGE', K.missed(chat), 0, -1)) do
    expired = expired + (expire_missed(turn) and 1 or 0)
    if expired == MISSED_IN_A_STEP then
      call('ZADD', K.pause_ends, int(now), chat)
      return {verdict}
    end
  end
  call('ZREM', K.pause_ends, chat)
  return verdict
end

if args.so_far then return state.paused and args.so_far or let_the_missed_expire(args.so_far) end
if args.by_turn and (state.pause_turn ~= args.by_turn or state.pause_answered_at) then return 0 end
if notice and not lapsed(call('ZSCORE', K.pause_ends, chat)) then return 0 end
call('ZREM', K.paused, chat)
if not state.paused then return let_the_missed_expire(0) end

call('HDEL', key, 'paused', 'pause_ms', 'pause_reason', 'pause_means', 'pause_token', 'pause_turn',
  'pause_waiting_from', 'pause_answered_by', 'pause_answered_at')
if args.by_turn then call('HDEL', K.turn(args.by_turn), 'has_paused') end
audit('chat.resumed', chat, {key = state.paused, operation = 'resume_chat', means = args.means, token = args.token})

if notice and not is_known(chat, notice.turn) then
  create_turn(chat, notice.turn, 'notice')
  start_attempt(chat, notice.turn, notice.worker)
  finish(chat, notice.turn, state.pause_waiting_from and notice.if_waiting or notice.otherwise)
  note_sent(chat, notice.turn) -- Or the agent would go on saying that someone will come.
end

local function was_heard(remark, answer)
  return answer and string.find(call('HGET', K.turn(answer), 'heard') or '', remark, 1, true)
end

-- A turn that shows nothing, or never reached the chat, answers nobody.
local function is_an_answer(turn, t)
  if not t.author or t.state == 'dead' then return false end
  return t.first_text_at or is_unfinished(t.state) or call('EXISTS', K.files(turn)) == 1
end

-- Whether a firing's schedule is due again, and so will stand for it, or has been cancelled.
local function is_superseded(t)
  return t.firing_of and lapsed(call('HGET', K.turn(t.firing_of), 'scheduled_for'))
end

-- Each person's last message since staff wrote, and any scheduled question, the latest first. Their
-- earlier messages reach the agent with these.
local function list_unanswered()
  local listed = call('ZRANGE', K.missed(chat), 0, -1, 'WITHSCORES')
  local unanswered, is_served, is_answered = {}, {}, false
  for i = #listed - 1, 1, -2 do
    local turn = listed[i]
    local t = fields(K.turn(turn), 'state', 'author', 'first_text_at', 'missed_at', 'stop', 'scheduled_for',
      'firing_of', 'remark_on', 'request')
    is_answered = is_answered or listed[i + 1] / 1000 < tonumber(state.paused) or is_an_answer(turn, t)
    local waits = t.missed_at and not t.stop and (t.scheduled_for or not is_answered) and not is_superseded(t)
    if waits and #unanswered < MOST_ANSWERED and not was_heard(turn, t.remark_on) then
      local asker = t.scheduled_for and turn or call('HGET', K.request(t.request or turn), 'sender') or ''
      if not is_served[asker] then unanswered[#unanswered + 1], is_served[asker] = turn, true end
    end
  end
  return unanswered
end

-- Its id is that of the missed turn, counted on, so that it is the same after a failover.
local function ask_again(missed)
  local turn, t = missed, fields(K.turn(missed), 'scheduled_for', 'firing_of', 'about', 'retry_of', 'spent')
  while is_known(chat, turn) do
    turn = string.sub(turn, 1, -5) .. string.format('%04x', (tonumber(string.sub(turn, -4), 16) + 1) % 65536)
  end
  create_turn(chat, turn, 'agent')
  share_request(turn, missed)
  set_fields(K.turn(turn), t, false)
  call('HSET', K.turn(missed), 'asked_again_as', turn)
  if not request_fields(turn, 'sent').sent then attach_program_turns(chat, request_of(turn)) end
  call('RPUSH', K.inbox(chat), turn)
end

local unanswered = list_unanswered()
for i = #unanswered, 1, -1 do ask_again(unanswered[i]) end
drop_missed(chat, unanswered)
start_next_question(chat)
expire_if_settled(chat)
return let_the_missed_expire(1)
