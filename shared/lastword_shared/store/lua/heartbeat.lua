-- Lists a process as live for one lease, or takes it off the list. It writes first, so it fails
-- when Redis is full or read-only.
for _, name in ipairs(args.names) do call('ZADD', K.workers, int(args.leaving and 0 or now + LEASE), name) end
call('ZREMRANGEBYSCORE', K.workers, 0, int(now))
call('PEXPIRE', K.workers, LEASE)
return 1
