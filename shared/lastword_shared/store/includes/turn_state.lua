-- How a turn is made and begun.
-- Includes: chat_lease, chat_memory, events, jobs.

-- Changes a turn's state by a row of the table in model/turn.py. Nothing else may change it.
local function move(turn, transition)
  local before = call('HGET', K.turn(turn), 'state') or ''
  local after = TRANSITIONS[transition .. ' ' .. before]
  if not after then error('turn ' .. turn .. ' cannot ' .. transition .. ' while it is ' .. before) end
  call('HSET', K.turn(turn), 'state', after)
end

-- The score that puts a turn last among its chat's. Fractions order those of one millisecond.
local function last_place(chat, accepted_at)
  local last = tonumber(call('ZRANGE', K.turns(chat), -1, -1, 'WITHSCORES')[2]) or 0
  return math.floor(last) == tonumber(accepted_at) and string.format('%.3f', last + 0.001) or accepted_at
end

-- Lists a turn as open, and keeps its chat's keys from expiring.
local function list_as_open(chat, turn, accepted_at)
  call('ZADD', K.unacked, accepted_at, turn)
  call('ZADD', K.open(chat), accepted_at, turn)
  call('ZADD', K.turns(chat), 'NX', last_place(chat, accepted_at), turn) -- One that is reopened keeps its place.
  call('PERSIST', K.events(chat))
  keep_chat(chat)
end

-- Makes a queued turn, and keeps the files that were staged for it.
local function create_turn(chat, turn, source)
  move(turn, 'accept')
  call('HSET', K.turn(turn), 'chat', chat, 'source', source, 'accepted_at', int(now), 'attempt', 0, 'tries', 0)
  list_as_open(chat, turn, int(now))
  call('PERSIST', K.files(turn))
end

-- Begins a new attempt, which fences any earlier one.
local function start_attempt(chat, turn, worker)
  local key = K.turn(turn)
  move(turn, 'start')
  local attempt = call('HINCRBY', key, 'attempt', 1)
  call('HSET', key, 'seq', 0, 'lease_until', int(now + LEASE),
    'attempt:' .. attempt, int(now) .. ' ' .. worker)
  if call('HSETNX', key, 'start_id', add_event(chat, turn, attempt, 0, 'start')) == 1 then
    -- The turn keeps the preferences that it began with, so its pages never shift.
    for name, value in pairs(fields(K.state(chat), 'stream', 'reasoning', 'language')) do
      if value then call('HSET', key, name, value) end
    end
  end
  wake(chat, true)
  return attempt
end

-- A question can be changed until the chat has seen a word of its answer, or a tool may have run.
local function can_be_amended(turn)
  local t = fields(K.turn(turn), 'state', 'stop', 'first_text_at')
  return is_unfinished(t.state) and not (t.stop or t.first_text_at)
    and not call('HGET', K.turn(turn), 'checkpoint')
end

-- Whether a stopped turn that has lost its worker needs no other. An outside agent's run that goes
-- on by itself must be told, and that is tried a few times. It reads stop, rejoinable and losses.
local function is_stopped_for_good(t)
  return t.stop and (not t.rejoinable or (tonumber(t.losses) or 0) >= 3)
end
