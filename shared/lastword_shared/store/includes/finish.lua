-- How a turn gets its final.
-- Includes: erasure_marks, events, inbox, jobs, journal, missed, requests, running_turn, turn_state.

-- Stores the prompts with which a turn ends, and lists them as open.
local function open_prompts(chat, turn, prompts)
  call('HSET', K.turn(turn), 'prompts', #prompts, 'undecided', #prompts)
  for number, prompt in ipairs(prompts) do
    call('HSET', K.turn(turn), 'prompt:' .. (number - 1), prompt.json)
    if prompt.owner then call('HSET', K.turn(turn), 'owner:' .. (number - 1), prompt.owner) end
    call('ZADD', K.asking(chat), int(now), prompt.id)
    call('ZADD', K.prompts, int(prompt.expires_at), prompt.id)
    if prompt.is_relayed then call('ZADD', K.relays, int(now), prompt.id) end
    if not prompt.is_copy then
      journal('prompt.opened', chat, {turn = turn, key = prompt.id, prompt = prompt.id, tool = prompt.tool})
    end
  end
end

-- Whether a turn, or the one that it goes on from, read its chat's history before a time.
local function began_before(turn, time)
  for _ = 1, 100 do
    local t = fields(K.turn(turn), 'start_id', 'resumes')
    if not t.resumes then return (tonumber(string.match(t.start_id or '', '^%d+')) or 0) <= time end
    turn = t.resumes
  end
  return true
end

-- Stores what an outside agent keeps, unless that may hold someone who has been erased since.
local function keep_for_agent(chat, turn, kept)
  local erased = tonumber(call('HGET', K.state(chat), 'erased_at'))
  if not (erased and began_before(turn, erased)) then call('HSET', K.state(chat), 'kept', kept) end
end

-- Whether a turn's model read someone who has been erased since. It passes to the turn that resumes.
local function is_tainted(turn)
  if call('EXISTS', K.tainted) == 0 then return false end
  local earlier = call('HGET', K.turn(turn), 'resumes')
  if earlier and call('ZSCORE', K.tainted, earlier) then call('ZADD', K.tainted, 'NX', int(now), turn) end
  return call('ZSCORE', K.tainted, turn) ~= false
end

-- Whether a turn's asker has been erased since they asked. Their turn is about to follow.
local function has_lost_its_asker(chat, turn)
  if call('EXISTS', K.erasures) == 0 then return false end
  local request = request_fields(turn, 'sender', 'asked_at')
  local asked_at = request.asked_at or call('HGET', K.turn(turn), 'accepted_at')
  return request.sender and person_erased_at(chat, request.sender) >= tonumber(asked_at)
end

-- Lists a failed question, and journals any failure but that of a dead letter which is sent again.
local function note_failure(chat, turn)
  if request_fields(turn, 'kind').kind == 'question' then call('ZADD', K.failed, int(now), turn) end
  local source = call('HGET', K.turn(turn), 'source')
  if source ~= 'retry' then journal('turn.failed', chat, {turn = turn, source = source, status = 'failed'}) end
end

-- Stores the final, writes the history and starts the chat's next turn. The state that it sets
-- refuses any later event, so the first final wins.
local function finish(chat, turn, closing)
  local key = K.turn(turn)
  move(turn, 'finish')
  call('HSET', key, 'final', closing.final, 'status', closing.status, 'finished_at', int(now))
  call('HDEL', key, 'checkpoint', 'version', 'lease_until')
  drop_changes(key)
  drop_steps(chat, key)
  call('ZADD', K.finals, int(now), turn)
  if closing.status == 'failed' then note_failure(chat, turn) end
  if closing.prompts then open_prompts(chat, turn, closing.prompts) end
  if closing.agent then call('HSET', K.request(request_of(turn)), 'agent', closing.agent) end
  if closing.has_text and call('HSETNX', key, 'first_text_at', int(now)) == 1 then
    append_final(chat, turn, closing.final, 'first', 1)
  else
    append_final(chat, turn, closing.final)
  end
  if not is_tainted(turn) and closing.history and not has_lost_its_asker(chat, turn) then
    call('RPUSH', K.history(chat), closing.history)
    if closing.has_caught_up then drop_missed(chat, missed_by(turn)) end
  end
  if closing.was_refused then note_refused_with(turn) end
  if closing.kept then keep_for_agent(chat, turn, closing.kept) end
  if closing.keep == 0 then
    call('DEL', K.history(chat))
    call('HDEL', K.state(chat), 'kept')
  elseif closing.keep then
    call('LTRIM', K.history(chat), int(-closing.keep), -1)
  end
  dequeue(turn)
  start_next_question(chat)
end
