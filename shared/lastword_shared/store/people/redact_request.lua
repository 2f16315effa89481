-- Replaces the message of a request, unless it has changed since it was read. What was read is
-- ARGV[2], and what it becomes is ARGV[3]. Each of its turns that has begun is tainted in the same
-- step.
-- Input: request.
-- Output: the turns that it tainted.
-- Includes: jobs, requests.

local key, tainted = K.request(args.request), {}
if call('HGET', key, 'message') ~= ARGV[2] then return tainted end
call('HSET', key, 'message', ARGV[3])
for _, turn in ipairs(turns_of(args.request)) do
  local t = fields(K.turn(turn), 'state', 'attempt', 'checkpoint')
  if (tonumber(t.attempt) or 0) > 0 or t.checkpoint then
    call('ZADD', K.tainted, 'NX', int(now), turn)
    tainted[#tainted + 1] = turn
  end
  -- Ingress may be about to add a part to the message that it read.
  if turn == args.request and is_unfinished(t.state) and call('HGET', key, 'revision') then call('HINCRBY', key, 'revision', 1) end
end
return tainted
