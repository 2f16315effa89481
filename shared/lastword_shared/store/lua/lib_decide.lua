-- How a prompt is decided. A script gets these functions with the line `-- include lib_decide`.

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
    track(chat, turn, int(now)) -- The time that a person took is no delay of ours.
    call('ZADD', K.finals, int(now), turn)
  end
  call('HSET', key, 'final_id', entry) -- The final's own entry may have been trimmed by now.
  wake(chat, true)
end

-- Queues the turn that goes on from the saved state, with all the decisions.
local function resume(chat, asking)
  local key = K.turn(asking)
  local t = fields(key, 'saved', 'resume_as', 'prompts')
  if not t.saved then return end
  local decided = {} -- It is joined only once, since the prompts may be long.
  for place = 0, t.prompts - 1 do
    local pair = call('HMGET', key, 'prompt:' .. place, 'decision:' .. place)
    for _, piece in ipairs({place == 0 and '[[' or '],[', pair[1], ',', pair[2]}) do
      decided[#decided + 1] = piece
    end
  end
  decided[#decided + 1] = ']]'
  local turn = t.resume_as
  create_turn(chat, turn, 'agent')
  require_version(turn, 3) -- An older agent would run the calls whatever was decided.
  for name, value in pairs(fields(key, unpack(QUESTION_FIELDS))) do
    if value then call('HSET', K.turn(turn), name, value) end
  end
  call('HSET', K.turn(turn), 'checkpoint', t.saved, 'resumes', asking, 'decided', table.concat(decided))
  call('HDEL', key, 'saved', 'resume_as')
  call('HSET', key, 'resumed_as', turn)
  call('RPUSH', K.inbox(chat), turn)
  advance(chat)
end

-- Stores a prompt's first decision, and tells whether this was it. Past the expiry, that is the
-- decision whatever was meant.
local function decide(prompt, decision)
  local turn, place = string.match(prompt, '(%w+)-(%d)')
  local key = K.turn(turn)
  local chat, stored, earlier = unpack(call('HMGET', key, 'chat', 'prompt:' .. place, 'decision:' .. place))
  call('ZREM', K.prompts, prompt)
  if not stored or earlier then return false end
  call('ZREM', K.asking(chat), prompt)

  local asked = cjson.decode(stored)
  if decision.key and decision.key ~= '' then first_sight(chat, decision.key) end
  if asked.copy_of == '' and lapsed(asked.expires_at * 1000) then
    decision = {outcome = 'expired', means = 'expiry'}
  end
  if (decision.at or 0) == 0 then decision.at = now / 1000 end
  decision = cjson.encode(decision)
  call('HSET', key, 'decision:' .. place, decision)
  local undecided = call('HINCRBY', key, 'undecided', -1)
  if asked.ask_in ~= '' then call('ZADD', K.relays, int(now), prompt) end
  show_decision(chat, turn, prompt, decision)
  if undecided == 0 then resume(chat, turn) end
  expire_if_settled(chat)
  return true
end

-- Cancels the open prompts that are `person`'s own. With `everyones`, it cancels all that an agent
-- waits for. Returns how many it cancelled.
local function cancel_prompts(chat, person, everyones)
  local cancelled = 0
  for _, prompt in ipairs(call('ZRANGE', K.asking(chat), -200, -1)) do
    local turn, place = string.match(prompt, '(%w+)-(%d)')
    local owner, resumes = unpack(call('HMGET', K.turn(turn), 'owner:' .. place, 'resume_as'))
    if cancelled < 20 and (owner == person or (everyones and resumes)) then
      decide(prompt, {outcome = 'cancelled', means = 'question', by = {id = person}})
      cancelled = cancelled + 1
    end
  end
  return cancelled
end
