-- How far the journal's sinks have read.

local function time_of(position)
  return tonumber(string.match(position, '^%d+'))
end

-- The time of the oldest entry that a sink has not acked, or nothing.
local function unread_since(sink)
  local first = call('XRANGE', K.journal, call('HGET', K.sink(sink), 'unread_from') or '-', '+', 'COUNT', 1)[1]
  return first and time_of(first[1])
end

-- The time before which the sinks, or just one, have acked all that happened. An entry's id can be
-- a little later than its script's `now`.
local function read_until(only)
  local earliest = now
  for _, sink in ipairs(call('ZRANGE', K.sinks, 0, -1)) do
    local since = (only or sink) == sink and unread_since(sink)
    if since then earliest = math.min(earliest, since - 1000) end
  end
  return earliest
end

-- The position of the oldest entry that a sink has read and not acked, or nothing.
local function oldest_pending(sink)
  local reply = redis.pcall('XREADGROUP', 'GROUP', sink, 'owner', 'COUNT', 1, 'STREAMS', K.journal, '0')
  local first = reply and reply[1] and reply[1][2][1]
  return first and first[1]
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

-- Whether a worker has the lease, and Redis has all of its `acks`. One whose acks were lost in a
-- failover must begin anew, or those entries would stay pending.
local function serves(sink, token, acks)
  local stored = fields(K.sink(sink), 'token', 'acks')
  return stored.token == token and (tonumber(stored.acks) or 0) >= (acks or 0)
end
