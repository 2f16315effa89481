-- Appends each turn's events, with its checkpoint or its final in the same step, and renews its
-- lease on request. A repeat is dropped; a gap is refused until a `reset` bridges it; a superseded
-- attempt is refused. So is what was made before an erasure in the chat. A final is an argument of
-- its own, which its batch names by number, to spare decoding it.
-- Input: batches.
-- Output: ok, stop, gap, outdated or fenced for each batch. A renewal gets `awaited` in place of
-- `ok` while questions wait behind the turn.
-- Includes: chat_lease, decisions, events, finish, jobs, journal, running_turn.

local function append(chat, batch, seq, has_text)
  local urgent = false
  for _, event in ipairs(batch.events) do
    local number, kind = event[1], event[2]
    if number > seq + 1 and kind ~= 'reset' then return seq, urgent, 'gap' end
    if number > seq then
      if kind == 'delta' and not has_text then
        has_text = true
        call('HSET', K.turn(batch.turn), 'first_text_at', int(now))
        event[#event + 1] = 'first'
        event[#event + 1] = 1
      end
      add_event(chat, batch.turn, batch.attempt, unpack(event))
      seq, urgent = number, urgent or (kind ~= 'delta' and kind ~= 'reasoning')
    end
  end
  return seq, urgent
end

-- Journals each call once. Those of a superseded attempt have run too.
local function journal_calls(chat, batch)
  local key, field = K.turn(batch.turn), 'calls:' .. batch.attempt
  local known = tonumber(call('HGET', key, field)) or 0
  for _, each in ipairs(batch.calls) do
    local number, id, tool = unpack(each)
    if number > known then
      journal('tool.called', chat, {turn = batch.turn, key = batch.attempt .. ' ' .. number, call = id, tool = tool})
      call('HSET', key, field, number)
    end
  end
end

local lease_until = int(now + LEASE)

local function publish(batch)
  local turn, key = batch.turn, K.turn(batch.turn)
  local chat, state, attempt, last_seq, stop, has_text, is_taken_over =
    unpack(call('HMGET', key, 'chat', 'state', 'attempt', 'seq', 'stop', 'first_text_at', 'taken_over_at'))
  if batch.calls and chat and has_sinks() then journal_calls(chat, batch) end
  if tonumber(attempt) ~= batch.attempt then return 'fenced' end
  -- The watchdog raises the attempt when it closes a turn, so this final is the caller's own.
  if state ~= 'running' then return batch.closing and 'ok' or 'fenced' end
  if is_taken_over then -- Staff have the chat, so it gets no further word. See agent/taken_over.py.
    if batch.erased_at and batch.closing and batch.closing.status ~= 'stopped' then return 'outdated' end
    batch.events, batch.steps = {}, nil
  end

  local seq, urgent, gap = append(chat, batch, tonumber(last_seq), has_text)
  local grew = seq > tonumber(last_seq)
  if grew then call('HSET', key, 'seq', int(seq)) end
  if gap and not batch.closing then return gap end
  if batch.erased_at and batch.erased_at ~= (call('HGET', K.state(chat), 'erased_at') or '') then return 'outdated' end
  if batch.fields and not store_progress(key, batch.fields) then return 'outdated' end
  if batch.closing then
    batch.closing.final = ARGV[batch.closing.final]
    finish(chat, turn, batch.closing)
    if batch.closing.prompts then cancel_overtaken_prompts(chat, turn) end
    return 'ok'
  end
  if batch.renew then
    call('HSET', key, 'lease_until', lease_until)
    call('ZADD', K.jobs, 'XX', lease_until, job_id(turn))
  end
  if batch.steps then replace_steps(chat, turn, batch.attempt, seq, batch.steps) end
  if grew or batch.steps then wake(chat, urgent) end
  if stop then return 'stop' end
  return batch.renew and call('EXISTS', K.inbox(chat)) == 1 and 'awaited' or 'ok'
end

local verdicts = {}
for index, batch in ipairs(args.batches) do verdicts[index] = publish(batch) end
return verdicts
