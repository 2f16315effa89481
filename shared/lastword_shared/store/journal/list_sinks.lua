-- Says how each sink stands in this shard.
-- Input: none.
-- Output: now, and sinks with name, unread_since, error and is_served for each.
-- Includes: sinks.

local sinks = {}
for index, name in ipairs(call('ZRANGE', K.sinks, 0, -1)) do
  local sink = fields(K.sink(name), 'error', 'lease_until')
  sinks[index] = named{name = name, unread_since = unread_since(name) or false, error = sink.error, is_served = not lapsed(sink.lease_until)}
end
return named{now = now, sinks = sinks}
