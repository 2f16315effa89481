-- Lists someone as refused just now, and drops those who have expired or are past the bound.
-- Input: account, id, about, most.
-- Output: none.

local order, details = K.refused(args.account), K.refusals(args.account)
call('ZADD', order, int(now), args.id)
call('HSET', details, args.id, args.about)
local surplus = math.max(call('ZCARD', order) - args.most, call('ZCOUNT', order, 0, int(now - RETENTION)))
for _, id in ipairs(surplus > 0 and call('ZRANGE', order, 0, surplus - 1) or {}) do
  call('ZREM', order, id)
  call('HDEL', details, id)
end
call('PEXPIRE', order, RETENTION)
call('PEXPIRE', details, RETENTION)
