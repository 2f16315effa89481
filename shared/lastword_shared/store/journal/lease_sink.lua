-- Takes, renews or gives up the lease under which one worker at a time reads for a sink. A token
-- that has lost the lease cannot renew it, even if nobody has it now.
-- Input: sink, token, bound, renew, resign.
-- Output: 1 if the token has the lease.
-- Includes: sinks.

local sink, key = args.sink, K.sink(args.sink)
local is_own = serves(sink, args.token)
if args.resign then
  if is_own then call('HDEL', key, 'token', 'lease_until', 'acks') end
  return 0
end
if not is_own and (args.renew or not lapsed(call('HGET', key, 'lease_until'))) then return 0 end
register(sink, args.bound)
if not is_own then call('HDEL', key, 'acks') end
call('HSET', key, 'token', args.token, 'lease_until', int(now + LEASE))
return 1
