-- Lists a process as live for one lease, or takes it off the list. It writes first, so it fails
-- when Redis is full or read-only.
-- Input: names, leaving, format.
-- Output: the stored format's number.

for _, name in ipairs(args.names) do call('ZADD', K.workers, int(args.leaving and 0 or now + LEASE), name) end
call('ZREMRANGEBYSCORE', K.workers, 0, int(now))
call('PEXPIRE', K.workers, LEASE)
-- Only a worker that has confirmed the format beats, so it can restore a number that was lost.
if args.format then call('SET', K.format, args.format, 'NX') end
return call('GET', K.format)
