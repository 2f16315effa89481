-- Notes that a provider failed or, with no `kind`, that it answered.
-- Input: provider, kind, of_accounts, witness, strikes, retry_after, turn, memory, down_at.
-- Output: 1 if that changed whether it counts as down.

local key = K.provider(args.provider)
local was_down = call('HGET', key, 'down_since')

local function forget(name)
  call('DEL', K.provider(name))
  call('ZREM', K.providers, name)
end

if not args.kind then
  forget(args.provider)
  -- An outage that all accounts shared is over for each of them. Their throttles are their own.
  for _, name in ipairs(was_down and call('ZRANGE', K.providers, 0, 999) or {}) do
    local is_part = string.sub(name, 1, #args.of_accounts) == args.of_accounts
    if is_part and call('HGET', K.provider(name), 'kind') ~= 'throttled' then forget(name) end
  end
  return was_down and 1 or 0
end

local is_repeat = was_down or (args.witness and call('HSETNX', key, 'witness:' .. args.witness, 1) == 0)
local strikes = call('HINCRBY', key, 'strikes', is_repeat and 0 or args.strikes)
call('HSET', key, 'kind', args.kind, 'failed_at', int(now), 'retry_after', int(args.retry_after))
if call('HGET', key, 'probe') == args.turn then call('HDEL', key, 'probe') end
call('PEXPIRE', key, int(args.memory))
call('ZREMRANGEBYSCORE', K.providers, 0, int(now))
call('ZADD', K.providers, int(now + args.memory), args.provider)
if strikes < args.down_at then return 0 end
return call('HSETNX', key, 'down_since', int(now))
