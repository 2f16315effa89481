-- What the scripts share. It is put before each of them, after the key names (K) and the
-- constants (VERSION, LEASE, RETENTION, REPLAY, PREFIX, SHARD, TRANSITIONS). Times are the
-- server's, in milliseconds. SHARD is nil in a deployment without shards.
local call = redis.call
local args = cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A script stops reading once it has this much. The entry that crosses the line still comes whole.
local PAGE_BYTES, ENTRY_BYTES = 250000, 1000

local function int(number)
  return string.format('%.0f', number)
end

local function fields(key, ...)
  local names, found = {...}, {}
  for i, value in ipairs(call('HMGET', key, ...)) do found[names[i]] = value end
  return found
end

-- Writes a table's fields to a hash, and removes those whose value is `absent`.
local function set_fields(key, values, absent)
  local words = {}
  for name, value in pairs(values) do
    if value == absent then
      call('HDEL', key, name)
    else
      words[#words + 1] = name
      words[#words + 1] = value
    end
  end
  if words[1] then call('HSET', key, unpack(words)) end
end

-- What a stream's entry counts toward a page: its own bytes, and some for its handling.
local function weight(entry)
  local bytes = ENTRY_BYTES
  for _, value in ipairs(entry[2] or {}) do bytes = bytes + #value end
  return bytes
end

-- Removes some of a sorted set's members up to a score, and tells whether more may be left.
local function drop_until(key, score)
  local members = call('ZRANGEBYSCORE', key, 0, score, 'LIMIT', 0, 1000)
  if members[1] then call('ZREM', key, unpack(members)) end
  return #members == 1000
end

-- Removes some of a chat's entries from before a time, and tells whether more may be left. On behalf
-- of a turn that appended so many, it removes more than that, so that the trimming keeps up.
local function trim_events(chat, before, appended)
  local limit = 300 + 2 * (tonumber(appended) or 0)
  -- Only the approximate form takes a limit. It stops up to one node of 100 entries short of it.
  if call('XTRIM', K.events(chat), 'MINID', '~', int(before), 'LIMIT', limit) > limit - 100 then return true end
  call('XTRIM', K.events(chat), 'MINID', int(before))
  return false
end

local function lapsed(lease_until)
  return (tonumber(lease_until) or 0) <= now
end

-- Changes a turn's state by a row of the table in protocol/turn.py. Nothing else may change it.
local function move(turn, transition)
  local before = call('HGET', K.turn(turn), 'state') or ''
  local after = TRANSITIONS[transition .. ' ' .. before]
  if not after then error('turn ' .. turn .. ' cannot ' .. transition .. ' while it is ' .. before) end
  call('HSET', K.turn(turn), 'state', after)
end

-- A shard's bells may hang in another shard, so the caller rings them. See bells.py.
local RINGS = {}

local function ring(bell, message)
  if SHARD then return table.insert(RINGS, {string.sub(bell, #PREFIX + 1), tostring(message)}) end
  call('RPUSH', bell, message)
  call('PEXPIRE', bell, '10000')
end

local function ring_doorbell(role)
  if SHARD or call('LLEN', K.doorbell(role)) < 8 then ring(K.doorbell(role), SHARD or 1) end
end

-- A terminal delivers its own chat, so the fleet is never asked to.
local function is_terminal(chat)
  return string.sub(chat, 1, 9) == 'terminal:'
end

local function schedule(chat, at)
  if not is_terminal(chat) then call('ZADD', K.due, int(at), chat) end
end

local function owns(chat, token)
  return call('HGET', K.state(chat), 'token') == token
end

local function lease(chat, worker, token)
  call('HSET', K.state(chat), 'owner', worker, 'token', token, 'lease_until', int(now + LEASE))
  schedule(chat, now + LEASE)
end

-- Tells delivery that a chat has news. It neither steals a lease nor cuts a wait short. An owner
-- hears of mere text only if it asked to, and once: while it streams it reads at its own pace.
-- Returns any further fields of the chat's state that the caller names.
local function wake(chat, urgent, ...)
  local state = call('HMGET', K.state(chat), 'owner', 'lease_until', 'listening', 'not_before', ...)
  local owner, lease_until, listening, not_before = unpack(state)
  if listening and owner then call('HDEL', K.state(chat), 'listening') end
  if owner and (urgent or listening) then ring(K.bell(owner), chat) end
  if lapsed(lease_until) and not is_terminal(chat) then
    local at = math.max(now, tonumber(not_before) or 0)
    if call('ZADD', K.due, 'NX', int(at), chat) == 1 then ring_doorbell('delivery') end
  end
  return unpack(state, 5)
end

local function add_event(chat, turn, attempt, seq, kind, ...)
  return call('XADD', K.events(chat), '*', 'v', '1', 'turn', turn,
    'attempt', int(attempt), 'seq', int(seq), 'type', kind, ...)
end

-- A chat's keys expire only while it has no open turn and no open prompt.
local function expire_if_settled(chat)
  if call('EXISTS', K.open(chat)) == 1 then return end
  call('PEXPIRE', K.events(chat), REPLAY)
  if call('EXISTS', K.asking(chat)) == 1 then return end
  for _, key in ipairs({K.state, K.history, K.turns, K.seen}) do
    call('PEXPIRE', key(chat), RETENTION)
  end
end

-- Lists a chat under a person whose words, name or files it holds, so that erasing them finds it.
-- The person is one of the chat's own account, unless another is named. See traces.py.
local function note_person(chat, person, account)
  if (person or '') == '' then return end
  account = account or string.match(chat, '^[^:]*')
  call('ZADD', K.traces, 0, account .. '\t' .. person .. '\t' .. chat)
  call('PEXPIRE', K.traces, RETENTION)
end

-- As `note_person`, for someone who takes part in the chat. A direct chat is its one person's
-- alone, and is erased with them. Once it is anyone else's too, it stays shared.
local function note_asker(chat, person, is_direct)
  if (person or '') == '' then return end
  note_person(chat, person)
  local key = K.state(chat)
  local known = call('HGET', key, 'only_person')
  local is_alone = (known or person) == person and (is_direct or string.match(chat, ':([^:]*)') == person)
  if known == (is_alone and person or '') then return end
  local is_new = call('EXISTS', key) == 0 and call('EXISTS', K.open(chat)) == 0
  call('HSET', key, 'only_person', is_alone and person or '')
  if is_new then call('PEXPIRE', key, RETENTION) end
end

-- Marks a turn that nobody asked, such as a notice, as one that is erased with `ACCOUNT:PERSON`.
local function note_about(chat, turn, about)
  local account, person = string.match(about or '', '^([^:]+):(.+)')
  if not person then return end
  call('HSET', K.turn(turn), 'about', about)
  note_person(chat, person, account)
end

-- Stands for a name in the mark of an erasure. The stand-in for Redis has no `redis.sha1hex`.
local function fingerprint(name)
  local low, high = 1, 1
  for _, byte in ipairs({string.byte(name, 1, 1000)}) do
    low, high = (low * 65599 + byte) % 68719476731, (high * 92821 + low) % 68719476713
  end
  return int(low * 1e5 + high % 1e5)
end

-- When a person of the chat's account was last erased, or 0. See erasures.py.
local function person_erased_at(chat, person)
  return tonumber(call('ZSCORE', K.erasures, fingerprint(string.match(chat, '^[^:]*') .. '\t' .. person))) or 0
end

-- When the chat, its room, its account or this person was last erased, or 0.
local function erased_at(chat, person)
  if call('EXISTS', K.erasures) == 0 then return 0 end
  local latest = person and person_erased_at(chat, person) or 0
  for _, name in ipairs({chat, string.match(chat, '^[^:]*:[^:]*'), (string.match(chat, '^[^:]*'))}) do
    latest = math.max(latest, tonumber(call('ZSCORE', K.erasures, fingerprint(name))) or 0)
  end
  return latest
end

-- Whether what was heard `age` ms ago has been erased on its way here.
local function is_erased_since(chat, person, age)
  return age ~= nil and erased_at(chat, person) >= now - age
end

local function track(chat, turn, accepted_at)
  call('ZADD', K.unacked, accepted_at, turn)
  call('ZADD', K.open(chat), accepted_at, turn)
  call('ZADD', K.turns(chat), accepted_at, turn)
  for _, key in ipairs({K.events, K.state, K.history, K.turns, K.seen}) do
    call('PERSIST', key(chat))
  end
end

-- Keeps the workers that know only an older version away from a turn.
local function require_version(turn, version)
  if tonumber(call('HGET', K.turn(turn), 'v')) < version then call('HSET', K.turn(turn), 'v', version) end
end

-- Makes the files that are stored for a turn last as long as it does.
local function keep_files(turn)
  call('PERSIST', K.files(turn))
  if call('HGET', K.files(turn), 'in pieces') then require_version(turn, 2) end
end

local function create_turn(chat, turn, source)
  move(turn, 'accept')
  call('HSET', K.turn(turn), 'v', 1, 'chat', chat, 'source', source,
    'accepted_at', int(now), 'attempt', 0, 'tries', 0)
  track(chat, turn, int(now))
  keep_files(turn)
end

-- True the first time that it is asked about an update.
local function first_sight(chat, update)
  drop_until(K.seen(chat), int(now - 2 * 86400000))
  return call('ZADD', K.seen(chat), 'NX', int(now), update) == 1
end

-- Begins a new attempt, which fences any earlier one.
local function start(chat, turn, worker)
  local key = K.turn(turn)
  move(turn, 'start')
  local attempt = call('HINCRBY', key, 'attempt', 1)
  call('HSET', key, 'seq', 0, 'lease_until', int(now + LEASE),
    'attempt:' .. attempt, int(now) .. ' ' .. worker)
  if call('HSETNX', key, 'start_id', add_event(chat, turn, attempt, 0, 'start')) == 1 then
    -- The turn keeps the preferences that it began with, so its pages never shift.
    for name, value in pairs(fields(K.state(chat), 'stream', 'reasoning')) do
      if value then call('HSET', key, name, value) end
    end
  end
  wake(chat, true)
  return attempt
end

local function job_id(turn)
  return PREFIX .. ':' .. turn
end

-- Writes an arq job, as arq's own `enqueue_job` would with a JSON serializer.
local function write_job(turn, at)
  local job = '{"t":null,"f":"answer","a":["%s"],"k":{},"et":%s}'
  call('SET', K.job(turn), string.format(job, turn, int(now)))
  call('ZADD', K.jobs, int(at), job_id(turn))
end

local function enqueue(turn)
  write_job(turn, math.max(now, tonumber(call('HGET', K.turn(turn), 'hold_until')) or 0))
  ring_doorbell('agent')
end

local function dequeue(turn)
  call('ZREM', K.jobs, job_id(turn))
  call('ZREM', K.waiting, turn)
  call('DEL', K.job(turn), K.job_tries(turn))
end

local function unfinished(state)
  return state == 'queued' or state == 'running'
end

-- A question can be changed until the chat has seen a word of its answer, or a tool may have run.
local function can_be_amended(turn)
  local t = fields(K.turn(turn), 'state', 'stop', 'first_text_at')
  return unfinished(t.state) and not (t.stop or t.first_text_at)
    and not call('HGET', K.turn(turn), 'checkpoint')
end

-- Notes that a message is a part of a turn's question, so that its edits can find their way.
local function note_asked(chat, turn, mark)
  first_sight(chat, mark)
  call('HSET', K.turn(turn), 'marks', (call('HGET', K.turn(turn), 'marks') or '') .. mark .. '\n')
end

-- Gives the agent the chat's next question, unless it is still on one. True if it did.
local function advance(chat)
  local turn = call('HGET', K.state(chat), 'answering')
  if turn and unfinished(call('HGET', K.turn(turn), 'state')) then return false end
  turn = call('LPOP', K.inbox(chat))
  if turn then
    call('HSET', K.state(chat), 'answering', turn)
    enqueue(turn)
  else
    call('HDEL', K.state(chat), 'answering')
  end
  return turn ~= false
end

-- Returns the final, which is read from the turn unless it is given.
local function append_final(chat, turn, final, ...)
  local key = K.turn(turn)
  local t = fields(key, 'v', 'attempt', 'seq')
  final = final or call('HGET', key, 'final')
  if t.v ~= '1' then
    -- An older owner may have read the turn before its version rose. It repeats the last seq, so
    -- that every other reader skips it.
    call('XADD', K.events(chat), '*', 'v', t.v, 'turn', turn, 'attempt', t.attempt, 'seq', t.seq, 'type', 'guard')
  end
  local seq = call('HINCRBY', key, 'seq', 1)
  call('HSET', key, 'final_id', add_event(chat, turn, t.attempt, seq, 'final', 'final', final, ...))
  wake(chat, true)
  return final
end

local function open_prompts(chat, turn, prompts)
  require_version(turn, 3)
  call('HSET', K.turn(turn), 'prompts', #prompts, 'undecided', #prompts)
  for number, prompt in ipairs(prompts) do
    call('HSET', K.turn(turn), 'prompt:' .. (number - 1), prompt.json)
    if prompt.owner then call('HSET', K.turn(turn), 'owner:' .. (number - 1), prompt.owner) end
    call('ZADD', K.asking(chat), int(now), prompt.id)
    call('ZADD', K.prompts, int(prompt.expires_at), prompt.id)
    if prompt.is_relayed then call('ZADD', K.relays, int(now), prompt.id) end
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
  local t = fields(K.turn(turn), 'sender', 'asked_at', 'accepted_at')
  return t.sender and person_erased_at(chat, t.sender) >= tonumber(t.asked_at or t.accepted_at)
end

-- Stores the final, writes the history and starts the chat's next turn. The state that it sets
-- refuses any later event, so the first final wins.
local function finish(chat, turn, closing)
  local key = K.turn(turn)
  move(turn, 'finish')
  call('HSET', key, 'final', closing.final, 'status', closing.status, 'finished_at', int(now))
  call('HDEL', key, 'checkpoint', 'lease_until')
  call('ZADD', K.finals, int(now), turn)
  if closing.status == 'failed' and call('HGET', key, 'kind') == 'question' then
    call('ZADD', K.failed, int(now), turn)
  end
  if closing.prompts then open_prompts(chat, turn, closing.prompts) end
  if closing.has_text and call('HSETNX', key, 'first_text_at', int(now)) == 1 then
    append_final(chat, turn, closing.final, 'first', 1)
  else
    append_final(chat, turn, closing.final)
  end
  if not is_tainted(turn) and closing.history and not has_lost_its_asker(chat, turn) then
    call('RPUSH', K.history(chat), closing.history)
  end
  if closing.kept then keep_for_agent(chat, turn, closing.kept) end
  if closing.keep == 0 then
    call('DEL', K.history(chat))
    call('HDEL', K.state(chat), 'kept')
  elseif closing.keep then
    call('LTRIM', K.history(chat), int(-closing.keep), -1)
  end
  dequeue(turn)
  advance(chat)
end

local function has_open_prompts(turn)
  return (tonumber(call('HGET', K.turn(turn), 'undecided')) or 0) > 0
end

-- Lets a settled turn expire, unless it still waits for a decision.
local function expire_turn(turn)
  if has_open_prompts(turn) then return end
  call('PEXPIRE', K.turn(turn), RETENTION)
  local may_be_retried = call('ZSCORE', K.dead, turn) or call('ZSCORE', K.failed, turn)
    or call('HGET', K.turn(turn), 'resumed_as') -- The turn that goes on from it has no copy of them.
  call('PEXPIRE', K.files(turn), may_be_retried and RETENTION or REPLAY)
end

-- Ends a finished turn: delivered, or dead for `reason`.
local function settle(chat, turn, reason)
  local key = K.turn(turn)
  move(turn, reason and 'give_up' or 'ack')
  if reason then
    call('HSET', key, 'dead_at', int(now), 'reason', reason)
    call('ZADD', K.dead, int(now), turn)
  else
    call('HSET', key, 'acked_at', int(now))
  end
  expire_turn(turn)
  call('ZREM', K.unacked, turn)
  call('ZREM', K.finals, turn)
  call('ZREM', K.open(chat), turn)
  for _, old in ipairs(call('ZRANGE', K.turns(chat), 0, 1)) do
    if call('EXISTS', K.turn(old)) == 0 then call('ZREM', K.turns(chat), old) end
  end
  -- No entry of an open turn is older than that turn's acceptance.
  local oldest_open = tonumber(call('ZRANGE', K.open(chat), 0, 0, 'WITHSCORES')[2]) or now
  trim_events(chat, math.min(now - REPLAY, oldest_open), call('HGET', key, 'seq'))
  expire_if_settled(chat)
end

