-- Notes that a provider failed or, with no `kind`, that it answered. Returns 1 if that changed
-- whether it counts as down.
local key = K.provider(args.provider)
local was_down = call('HGET', key, 'down_since')
if not args.kind then
  call('DEL', key)
  call('ZREM', K.providers, args.provider)
  return was_down and 1 or 0
end

local strikes = call('HINCRBY', key, 'strikes', args.strikes)
call('HSET', key, 'kind', args.kind, 'failed_at', int(now), 'retry_after', int(args.retry_after))
if call('HGET', key, 'probe') == args.turn then call('HDEL', key, 'probe') end
call('PEXPIRE', key, int(args.memory))
call('ZREMRANGEBYSCORE', K.providers, 0, int(now))
call('ZADD', K.providers, int(now + args.memory), args.provider)
if strikes < args.down_at then return 0 end
return call('HSETNX', key, 'down_since', int(now))
