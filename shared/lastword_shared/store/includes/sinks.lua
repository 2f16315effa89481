-- How far the journal's sinks have read.

local function time_of(position)
  return tonumber(string.match(position, '^%d+'))
end

-- The time of the oldest entry that a sink has not acked, or nothing.
local function unread_since(sink)
  local first = call('XRANGE', K.journal, call('HGET', K.sink(sink), 'unread_from') or '-', '+', 'COUNT', 1)[1]
  return first and time_of(first[1])
end

-- The time before which every sink has acked all entries.
local function read_until()
  local earliest = now
  for _, sink in ipairs(call('ZRANGE', K.sinks, 0, -1)) do earliest = math.min(earliest, unread_since(sink) or now) end
  return earliest
end

-- Starts a sink's group behind a position, with nothing pending.
local function start_group(sink, position)
  redis.pcall('XGROUP', 'DESTROY', K.journal, sink)
  call('XGROUP', 'CREATE', K.journal, sink, position, 'MKSTREAM')
  call('HSET', K.sink(sink), 'unread_from', '(' .. position)
end

local function last_position()
  local last = call('XREVRANGE', K.journal, '+', '-', 'COUNT', 1)[1]
  return last and last[1] or '0-0'
end

-- Notes that a sink is still in someone's settings. A new one gets what happens from now on.
local function register(sink, bound)
  local is_new = call('ZADD', K.sinks, int(now), sink) == 1
  if is_new or call('EXISTS', K.journal) == 0 then start_group(sink, last_position()) end
  call('SET', K.journal_bound, bound)
end

local function serves(sink, token)
  return call('HGET', K.sink(sink), 'token') == token
end
