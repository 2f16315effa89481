-- Has a sink read again from a time, or from its oldest unacked entry if that is earlier. Its
-- worker loses the lease, and so begins anew.
-- Input: sink, since.
-- Output: the time of the first entry that it will read, or 0 for none. It is false for no such sink.
-- Includes: sinks.

local sink = args.sink
if not call('ZSCORE', K.sinks, sink) then return false end
local since = math.min(args.since, unread_since(sink) or math.huge)
local before = call('XREVRANGE', K.journal, '(' .. int(math.max(since, 1)) .. '-0', '-', 'COUNT', 1)[1]
start_group(sink, before and before[1] or '0-0')
call('HDEL', K.sink(sink), 'token', 'lease_until')
return unread_since(sink) or 0
