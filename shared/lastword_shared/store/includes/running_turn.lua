-- What a turn keeps only while it runs: its checkpoint with the changes to that, and its steps.
-- Includes: events.

local function drop_changes(key)
  local count = tonumber(call('HGET', key, 'changes'))
  if not count then return end
  for number = 1, count do call('HDEL', key, 'change:' .. number) end
  call('HDEL', key, 'changes')
end

-- Stores a turn's fields, among which may be a whole checkpoint or a change to the last one. False
-- if the checkpoint that the change follows is not there, as after a failover.
local function store_progress(key, values)
  local change, follows = values.change, values.follows
  values.change, values.follows = nil, nil
  if values.checkpoint then drop_changes(key) end
  if change then
    local version = call('HGET', key, 'version')
    if version == values.version then return true end
    if version ~= follows then return false end
    call('HSET', key, 'change:' .. call('HINCRBY', key, 'changes', 1), change)
  end
  set_fields(key, values, '')
  return true
end

-- Takes a turn's `steps` event out of the stream.
local function drop_steps(chat, key)
  local id = call('HGET', key, 'steps_id')
  if not id then return end
  redis.pcall('XACK', K.events(chat), 'delivery', id)
  redis.pcall('XDEL', K.events(chat), id) -- A refusal costs only room.
  call('HDEL', key, 'steps_id')
end

-- Appends a `steps` event in place of the last, so that a job takes no more room as it goes on.
local function replace_steps(chat, turn, attempt, seq, steps)
  drop_steps(chat, K.turn(turn))
  call('HSET', K.turn(turn), 'steps_id', add_event(chat, turn, attempt, seq, 'steps', 'steps', steps))
end
