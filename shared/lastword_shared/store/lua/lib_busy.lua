-- What a question does to the answer that its sender is being given, by `agent.when_busy`. Whatever
-- it does, it is a turn of its own and waits in the inbox, so no mode can lose it.

local function is_question_of(turn, sender)
  local t = fields(K.turn(turn), 'state', 'kind', 'sender', 'stop', 'scheduled_for')
  return unfinished(t.state) and t.kind == 'question' and t.sender == sender
    and not (t.stop or t.scheduled_for)
end

local function has_files(turn)
  return call('EXISTS', K.files(turn)) == 1
end

local function waiting_in(chat)
  local turns = {}
  for index = 1, math.min(call('LLEN', K.inbox(chat)), 200) do
    turns[index] = call('LINDEX', K.inbox(chat), index - 1)
  end
  return turns
end

local function interrupt(turn)
  -- Files reach the history only once they are read, and a decision only once it is taken in.
  local t = fields(K.turn(turn), 'state', 'resumes')
  if (has_files(turn) and can_be_amended(turn)) or (t.resumes and t.state == 'queued') then return end
  call('HSET', K.turn(turn), 'stop', int(now))
  if call('ZSCORE', K.waiting, turn) and not call('HGET', K.turn(turn), 'lease_until') then
    enqueue(turn) -- No attempt is there to hear of the stop, so one is made at once.
  end
end

-- A remark is only text, with no files and no program's messages to read with it. It passes neither
-- a new conversation nor an earlier question of its sender.
local function steer(chat, current, remark, sender)
  if has_files(remark) or call('HGET', K.turn(remark), 'sent') then return end
  for _, turn in ipairs(waiting_in(chat)) do
    local t = fields(K.turn(turn), 'kind', 'remark_on')
    if t.kind == 'new' or (t.remark_on ~= current and is_question_of(turn, sender)) then return end
  end
  call('HSET', K.turn(remark), 'remark_on', current)
  call('HSET', K.turn(current), 'remarks', (call('HGET', K.turn(current), 'remarks') or '') .. remark .. ' ')
end

-- It is called for a new turn that is not yet in the inbox, with the turn that was being answered
-- before it came.
local function meet_busy_agent(chat, current, turn, mode)
  local sender = call('HGET', K.turn(turn), 'sender') or ''
  if not (current and is_question_of(turn, sender)) then return end
  if mode == 'steer' and is_question_of(current, sender) then
    steer(chat, current, turn, sender)
  elseif mode == 'interrupt' and call('HGET', K.turn(current), 'sender') == sender then
    for _, earlier in ipairs({current, unpack(waiting_in(chat))}) do
      if is_question_of(earlier, sender) then interrupt(earlier) end
    end
  end
end
