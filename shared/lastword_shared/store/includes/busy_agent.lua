-- What a question does to the answer that its sender is being given, by `agent.when_busy`. Whatever
-- it does, it is a turn of its own and waits in the inbox, so no mode can lose it.
-- Includes: jobs, requests, turn_state.

local function is_question_of(turn, sender)
  local t, request = fields(K.turn(turn), 'state', 'stop', 'scheduled_for'), request_fields(turn, 'kind', 'sender')
  return is_unfinished(t.state) and request.kind == 'question' and request.sender == sender
    and not (t.stop or t.scheduled_for)
end

local function has_files(turn)
  return call('EXISTS', K.files(request_of(turn))) == 1
end

local function interrupt(turn)
  -- Files reach the history only once they are read, and a decision only once it is taken in.
  local t = fields(K.turn(turn), 'state', 'resumes')
  if (has_files(turn) and can_be_amended(turn)) or (t.resumes and t.state == 'queued') then return end
  stop_turn(turn)
end

-- A remark is only text, with no files and no program's messages to read with it. It passes neither
-- a new conversation nor an earlier question of its sender.
local function steer(chat, current, remark, sender)
  if has_files(remark) or request_fields(remark, 'sent').sent then return end
  for _, turn in ipairs(turns_in_inbox(chat)) do
    local steers_too = call('HGET', K.turn(turn), 'remark_on') == current
    if request_fields(turn, 'kind').kind == 'new' or (not steers_too and is_question_of(turn, sender)) then return end
  end
  call('HSET', K.turn(remark), 'remark_on', current)
  call('HSET', K.turn(current), 'remarks', (call('HGET', K.turn(current), 'remarks') or '') .. remark .. ' ')
end

-- Lets a new turn, which is not yet in the inbox, steer or stop `current`: the turn that was being
-- answered before it came.
local function steer_or_interrupt(chat, current, turn, mode)
  local sender = request_fields(turn, 'sender').sender or ''
  if not (current and is_question_of(turn, sender)) then return end
  if mode == 'steer' and is_question_of(current, sender) then
    steer(chat, current, turn, sender)
  elseif mode == 'interrupt' and request_fields(current, 'sender').sender == sender then
    for _, earlier in ipairs({current, unpack(turns_in_inbox(chat))}) do
      if is_question_of(earlier, sender) then interrupt(earlier) end
    end
  end
end
