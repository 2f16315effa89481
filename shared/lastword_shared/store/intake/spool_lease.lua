-- Renews the lease on a chat's spool, or ends it, if this token holds it.
-- Input: chat, token, ends.
-- Output: 1 if the token holds the lease.

local key = K.spool_lease(args.chat)
if call('GET', key) ~= args.token then return 0 end
if args.ends then return call('DEL', key) end
return call('PEXPIRE', key, int(LEASE))
