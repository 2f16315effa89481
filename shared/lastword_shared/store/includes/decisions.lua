-- How a prompt is decided.
-- Includes: chat_lease, chat_memory, events, inbox, journal, person_index, requests, turn_end, turn_state.

-- How much of prompts and of saved states this script has read.
local bytes_read = 0

-- Makes delivery look at the turn again, so that its page shows the decision.
local function show_decision(chat, turn, prompt, decision)
  local key = K.turn(turn)
  local t = fields(key, 'state', 'attempt')
  local entry = add_event(chat, turn, t.attempt, call('HINCRBY', key, 'seq', 1), 'decision',
    'prompt', prompt, 'decision', decision)
  if t.state == 'dead' or is_terminal(chat) then
    if t.state ~= 'finished' then expire_turn(turn) end
    return
  end
  if t.state == 'delivered' then
    move(turn, 'reopen')
    list_as_open(chat, turn, int(now)) -- The time that a person took is no delay of ours.
    call('ZADD', K.finals, int(now), turn)
  end
  call('HSET', key, 'final_id', entry) -- The final's own entry may have been trimmed by now.
  wake(chat, true)
end

-- Queues the turn that goes on from the saved state, with all the decisions.
local function resume(chat, asking)
  local key = K.turn(asking)
  local t = fields(key, 'saved', 'resume_as', 'prompts', 'carried', 'spent')
  if not t.saved then return end
  bytes_read = bytes_read + #t.saved
  -- It is joined only once, since the prompts may be long.
  local decided = {'[', t.carried and string.sub(t.carried, 2, -2) .. ',' or ''}
  for place = 0, t.prompts - 1 do
    local pair = call('HMGET', key, 'prompt:' .. place, 'decision:' .. place)
    for _, piece in ipairs({place == 0 and '[' or '],[', pair[1], ',', pair[2]}) do
      decided[#decided + 1] = piece
    end
  end
  decided[#decided + 1] = ']]'
  local turn = t.resume_as
  create_turn(chat, turn, 'agent')
  share_request(turn, asking)
  set_fields(K.turn(turn), {checkpoint = t.saved, resumes = asking, decided = table.concat(decided), spent = t.spent or nil})
  call('HDEL', key, 'saved', 'resume_as', 'carried')
  call('HSET', key, 'resumed_as', turn)
  queue_question(chat, turn)
end

-- Leaves a turn with nothing to go on from, whatever is decided.
local function drop_saved_state(turn)
  call('HDEL', K.turn(turn), 'saved', 'resume_as', 'carried')
end

-- Whether an agent's turn ended with prompts in a conversation that /new has ended since.
local function is_of_an_old_conversation(chat, turn)
  local t = fields(K.turn(turn), 'resume_as', 'finished_at')
  local new_at = tonumber(call('HGET', K.state(chat), 'new_at')) or 0
  return t.resume_as and tonumber(t.finished_at) < new_at
end

-- A dead letter that was sent again shows its prompts in the new turn, and so their decisions too.
local function show_in_resent(chat, turn, prompt, place, decision)
  local resent = call('HGET', K.turn(turn), 'retried_as')
  while resent and call('HGET', K.turn(resent), 'prompts') do
    call('HSET', K.turn(resent), 'decision:' .. place, decision)
    call('HINCRBY', K.turn(resent), 'undecided', -1)
    show_decision(chat, resent, prompt, decision)
    resent = call('HGET', K.turn(resent), 'retried_as')
  end
end

-- Journals and logs a decision. Of the choices only an approval's are named, since others are words.
local function audit_decision(chat, turn, prompt, shown, decision)
  local person, choice = decision.by and decision.by.id or '', decision.choice
  local account = string.match(shown.ask_in ~= '' and shown.ask_in or chat, '^[^:]+')
  audit('prompt.decided', chat, {
    turn = turn, key = prompt, prompt = prompt, tool = shown.tools and shown.tools[1], outcome = decision.outcome,
    means = decision.means, token = decision.token, choice = (choice == 'approve' or choice == 'deny') and choice or nil,
  }, person ~= '' and account .. ':' .. person or nil)
end

-- Stores a prompt's first decision, and tells whether this was it. Past the expiry or the end of
-- its conversation, that is the decision whatever was meant.
local function decide(prompt, decision)
  local turn, place = string.match(prompt, '(%w+)-(%d)')
  local key = K.turn(turn)
  local chat, stored, earlier = unpack(call('HMGET', key, 'chat', 'prompt:' .. place, 'decision:' .. place))
  call('ZREM', K.prompts, prompt)
  if not stored or earlier then return false end
  call('ZREM', K.asking(chat), prompt)

  local shown = cjson.decode(stored)
  bytes_read = bytes_read + #stored
  call('ZADD', K.seen(chat), int(now), 'prompt closed')
  if decision.key and decision.key ~= '' then first_sight(chat, decision.key) end
  if shown.copy_of == '' and lapsed(shown.expires_at * 1000) then
    decision = {outcome = 'expired', means = 'expiry'}
  end
  local is_old = is_of_an_old_conversation(chat, turn)
  if is_old then decision = {outcome = 'cancelled', means = 'stop'} end
  if decision.by then note_person(chat, decision.by.id, string.match(shown.ask_in, '^[^:]+')) end
  if (decision.at or 0) == 0 then decision.at = now / 1000 end
  -- A chat without edits shows a turn's decisions by their times, so each must be later than the last.
  decision.at = math.max(decision.at, (call('HGET', key, 'decided_at') or 0) + 0.0001)
  call('HSET', key, 'decided_at', string.format('%.4f', decision.at))
  if shown.copy_of == '' then audit_decision(chat, turn, prompt, shown, decision) end
  decision = cjson.encode(decision)
  call('HSET', key, 'decision:' .. place, decision)
  local undecided = call('HINCRBY', key, 'undecided', -1)
  if shown.ask_in ~= '' then call('ZADD', K.relays, int(now), prompt) end
  if undecided == 0 and is_old then drop_saved_state(turn) end
  if undecided == 0 then resume(chat, turn) end
  show_decision(chat, turn, prompt, decision)
  show_in_resent(chat, turn, prompt, place, decision)
  expire_if_settled(chat)
  return true
end

-- Cancels some of a chat's open prompts in a person's name. `is_meant` gets each one's owner, whether
-- an agent waits for it, and who asked that agent.
-- One turn may be a megabyte to resume, so it may stop between two turns. It then returns what
-- the script must return to get a further step: see `in_steps`. Otherwise it returns false, and how
-- many all steps have cancelled.
local function cancel_some(chat, person, means, is_meant)
  local MOST, BYTES_IN_A_STEP = 20, 250000
  local cancelled, last_turn = args.so_far or 0, nil
  for _, prompt in ipairs(call('ZRANGE', K.asking(chat), -200, -1)) do
    local turn, place = string.match(prompt, '(%w+)-(%d)')
    local owner, is_awaited = unpack(call('HMGET', K.turn(turn), 'owner:' .. place, 'resume_as'))
    if cancelled < MOST and is_meant(owner, is_awaited, request_fields(turn, 'sender').sender) then
      if turn ~= last_turn and bytes_read > BYTES_IN_A_STEP then return {cancelled} end
      decide(prompt, {outcome = 'cancelled', means = means, by = {id = person}})
      cancelled, last_turn = cancelled + 1, turn
    end
  end
  return false, cancelled
end

-- Cancels what a person's question does: their own prompts or, for /new, all of an agent's too.
-- Any that /new leaves for their number can no longer be decided. It stops as `cancel_some` does.
local function cancel_prompts(chat, person, is_new)
  local unfinished = cancel_some(chat, person, is_new and 'stop' or 'question', function(owner, is_awaited)
    return owner == person or (is_new and is_awaited)
  end)
  if is_new and not unfinished then call('HSET', K.state(chat), 'new_at', int(now)) end
  return unfinished
end

local function cancel_prompts_of_turn(turn)
  for place = 0, (tonumber(call('HGET', K.turn(turn), 'prompts')) or 0) - 1 do
    decide(turn .. '-' .. place, {outcome = 'cancelled', means = 'stop', by = {id = request_fields(turn, 'sender').sender or ''}})
  end
end

-- Whether a /new came while this turn, which has just finished, was still to be answered.
local function waits_before_new(chat, turn)
  local state = fields(K.state(chat), 'new_at', 'answering')
  if (tonumber(state.new_at) or 0) < tonumber(call('HGET', K.turn(turn), 'accepted_at')) then return false end
  local later = state.answering
  for index = 0, 1000 do
    if not later then return false end
    if request_fields(later, 'kind').kind == 'new' then return true end
    later = call('LINDEX', K.inbox(chat), index)
  end
  return true
end

-- Cancels the prompts with which a turn has just finished, if a stop, a /new or a pause came first.
-- It is not resumed behind later turns, whose conversation may be another.
local function cancel_overtaken_prompts(chat, turn)
  local is_taken_over = is_paused(chat) and call('HGET', K.turn(turn), 'resume_as')
  if not (call('HGET', K.turn(turn), 'stop') or is_taken_over or waits_before_new(chat, turn)) then return end
  if call('HGET', K.state(chat), 'answering') then drop_saved_state(turn) end
  cancel_prompts_of_turn(turn)
end
