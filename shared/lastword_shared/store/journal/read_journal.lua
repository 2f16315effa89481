-- Reads a sink's next entries: those that are pending after a position, or else new ones. The one
-- consumer name is shared by every worker in turn, so nothing needs to be claimed.
-- Input: sink, token, acks, count, pending_after, only_pending, is_idle.
-- Output: entries and are_pending. It is false if this worker no longer serves the sink.
-- Includes: sinks.

local sink = args.sink
if not serves(sink, args.token, args.acks) then return false end

local function read(from)
  local words = {'XREADGROUP', 'GROUP', sink, 'owner', 'COUNT', args.count, 'STREAMS', K.journal, from}
  local reply = redis.pcall(unpack(words))
  if type(reply) == 'table' and reply.err then -- Someone has deleted the stream or the group.
    start_group(sink, '0-0')
    reply = call(unpack(words))
  end
  return reply and reply[1] and reply[1][2] or {}
end

local pending = args.pending_after and read(args.pending_after) or {}
if pending[1] or args.only_pending then return named{entries = pending, are_pending = true} end
local entries = read('>')
if args.is_idle then -- No ack is to come that would correct what an earlier worker had noted.
  local from = oldest_pending(sink) or '(' .. last_position()
  if call('HGET', K.sink(sink), 'unread_from') ~= from then call('HSET', K.sink(sink), 'unread_from', from) end
end
return named{entries = entries, are_pending = false}
