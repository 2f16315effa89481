-- What every script begins with, after the key names (K) and the constants of scripts.py. Times are
-- the server's, in milliseconds. SHARD is nil in a deployment without shards.

local call = redis.call
local args = cjson.decode(ARGV[1])
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local RINGS = {}

-- Writes a number without an exponent, as Redis wants it.
local function int(number)
  return string.format('%.0f', number)
end

-- Reads some fields of a hash, by name. One that is missing is false.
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

-- Whether a lease has ended, or there is none.
local function lapsed(lease_until)
  return (tonumber(lease_until) or 0) <= now
end

-- A reply whose values have names. Python reads it with `named`, and gets None for a false.
local function named(values)
  local reply = {}
  for name, value in pairs(values) do
    reply[#reply + 1] = name
    reply[#reply + 1] = value
  end
  return reply
end
