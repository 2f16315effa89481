-- Stores the fleet's sample for a time, unless another watchdog has, and drops the old ones.
-- Input: at, sample, keep.
-- Output: none.
-- Includes: paging.

if call('ZCOUNT', K.samples, int(args.at), int(args.at)) == 0 then
  call('ZADD', K.samples, int(args.at), args.sample)
end
drop_until(K.samples, int(now - args.keep))
call('PEXPIRE', K.samples, int(math.min(args.keep, RETENTION)))
