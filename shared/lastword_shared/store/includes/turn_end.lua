-- How a turn is settled, expires and is deleted.
-- Includes: chat_memory, events, jobs, journal, requests, turn_state.

local function has_open_prompts(turn)
  return (tonumber(call('HGET', K.turn(turn), 'undecided')) or 0) > 0
end

-- Takes a turn off all its lists. With `keeps_settled`, it stays on those that outlast its delivery.
local function unlist(chat, turn, options)
  for _, list in ipairs({K.unacked, K.finals, K.open(chat)}) do call('ZREM', list, turn) end
  if options and options.keeps_settled then return end
  call('ZREM', K.missed(chat), turn)
  for _, list in ipairs({K.turns(chat), K.upcoming(chat), K.scheduled, K.configured, K.dead, K.failed, K.tainted, K.held}) do
    call('ZREM', list, turn)
  end
  for place = 0, (tonumber(call('HGET', K.turn(turn), 'prompts')) or 0) - 1 do
    for _, list in ipairs({K.prompts, K.relays, K.asking(chat)}) do call('ZREM', list, turn .. '-' .. place) end
  end
  dequeue(turn)
end

-- How long a settled turn keeps its files. They last if it may be retried, has been resumed, or was
-- missed by the agent.
local function files_lifetime(turn)
  local t = fields(K.turn(turn), 'resumed_as', 'missed_at')
  local lasts = t.resumed_as or t.missed_at or call('ZSCORE', K.dead, turn) or call('ZSCORE', K.failed, turn)
  return lasts and RETENTION or REPLAY
end

-- Lets a request and its files go with the last of its turns. True if that freed files at once.
local function expire_request(request)
  local lifetime, of_files = 0, 0
  for _, turn in ipairs(turns_of(request)) do
    local left = call('PTTL', K.turn(turn))
    if left == -1 then return false end
    if left > 0 then lifetime, of_files = math.max(lifetime, left), math.max(of_files, files_lifetime(turn)) end
  end
  if lifetime == 0 then return call('DEL', K.request(request)) and call('DEL', K.files(request)) == 1 end
  call('PEXPIRE', K.request(request), int(lifetime))
  call('PEXPIRE', K.files(request), int(math.min(of_files, lifetime)))
end

-- Lets a settled turn expire, unless it still waits for a decision or for the end of a pause. If the
-- retention is too short for the journal's sinks, the turn is held until they have read it.
local function expire_turn(turn)
  local chat = call('HGET', K.turn(turn), 'chat') or ''
  local is_kept = call('ZSCORE', K.missed(chat), turn) and is_paused(chat)
  if is_kept or has_open_prompts(turn) then return end
  local lifetime = longest_stay()
  if lifetime > RETENTION then call('ZADD', K.held, int(now), turn) end
  call('PEXPIRE', K.turn(turn), int(lifetime))
  local request = request_of(turn)
  if request ~= turn then call('PEXPIRE', K.files(turn), files_lifetime(turn)) end
  expire_request(request)
end

-- Leaves a turn that was held with what remains of the retention.
local function release_turn(turn)
  local key, left = K.turn(turn), math.max(1, call('ZSCORE', K.held, turn) + RETENTION - now)
  local chat = call('HGET', key, 'chat')
  call('ZREM', K.held, turn)
  if call('PTTL', key) <= left then return end
  call('PEXPIRE', key, int(left))
  expire_request(request_of(turn))
  local is_latest = call('ZRANGE', K.turns(chat), -1, -1)[1] == turn
  if is_latest and call('PTTL', K.turns(chat)) > 0 then call('PEXPIRE', K.turns(chat), RETENTION) end
end

-- Ends a finished turn: delivered, or dead for `reason`.
local function settle(chat, turn, reason)
  local key = K.turn(turn)
  move(turn, reason and 'give_up' or 'ack')
  local t = fields(key, 'source', 'status', 'acked_at', 'asked_again_as', 'missed_at')
  -- A turn that was reopened has been delivered before, and one that was missed delivers nothing.
  if reason or not (t.acked_at or t.missed_at) then
    journal(reason and 'turn.dead' or 'turn.delivered', chat, {turn = turn, source = t.source, status = t.status})
  end
  if reason then
    call('HSET', key, 'dead_at', int(now), 'reason', reason)
    -- A failed question is listed once: here from now on, unless it has been asked again.
    call('ZREM', K.failed, turn)
    if not (t.status == 'failed' and t.asked_again_as) then call('ZADD', K.dead, int(now), turn) end
  elseif not t.acked_at then
    call('HSET', key, 'acked_at', int(now))
  end
  expire_turn(turn)
  unlist(chat, turn, {keeps_settled = true})
  for _, old in ipairs(call('ZRANGE', K.turns(chat), 0, 1)) do
    if call('EXISTS', K.turn(old)) == 0 then call('ZREM', K.turns(chat), old) end
  end
  -- No entry of an open turn is older than that turn's acceptance.
  local oldest_open = tonumber(call('ZRANGE', K.open(chat), 0, 0, 'WITHSCORES')[2]) or now
  trim_events(chat, math.min(now - REPLAY, oldest_open), call('HGET', key, 'seq'))
  expire_if_settled(chat)
end

-- Deletes a turn in any state, which fences its producer. Returns whether it existed, and whether
-- that freed files.
local function delete_turn(chat, turn)
  local request = request_of(turn)
  unlist(chat, turn)
  local existed, had_files = call('DEL', K.turn(turn)) == 1, request ~= turn and call('DEL', K.files(turn)) == 1
  return existed, expire_request(request) or had_files
end
