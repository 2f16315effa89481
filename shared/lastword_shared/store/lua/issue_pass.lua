-- Stores the digest of a pass, and returns when it expires. Those that would expire first make room.
local key, expires_at = K.passes(args.chat), int(now + args.lifetime)
call('ZREMRANGEBYSCORE', key, 0, int(now))
for _, old in ipairs(call('ZRANGE', key, 0, -args.most)) do call('ZREM', key, old) end
call('ZADD', key, expires_at, args.digest)
call('PEXPIRE', key, int(tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) - now))
return expires_at
