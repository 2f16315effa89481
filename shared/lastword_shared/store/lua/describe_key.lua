-- Tells a key's type and the milliseconds that it has left, without TYPE, which a user may lack.
local left = call('PTTL', args.key)
if left == -2 then return false end
local probes = {
  {'zset', 'ZCARD'}, {'list', 'LLEN'}, {'hash', 'HGET', ''}, {'stream', 'XRANGE', '+', '-'},
}
for _, probe in ipairs(probes) do
  local reply = redis.pcall(probe[2], args.key, unpack(probe, 3))
  if type(reply) ~= 'table' or not reply.err then return {probe[1], left} end
end
return {'string', left}
