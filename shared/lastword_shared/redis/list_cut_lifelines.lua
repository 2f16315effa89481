-- Lists the delivery workers that had a lifeline to this primary and have lost it, after the count
-- of all that are listed. It lists none if the caller's own lifeline is not there either.
-- Input: worker, channels.
-- Output: listed, cut.
-- Includes: lifeline, paging.

if not has_lifeline(args.worker) then return named{listed = 0, cut = {}} end
if (tonumber(call('ZSCORE', K.lifelines, args.worker)) or 0) < now + LEASE - 1000 then
  drop_until(K.lifelines, int(now))
  call('ZADD', K.lifelines, int(now + LEASE), args.worker)
  call('PEXPIRE', K.lifelines, LEASE)
end
local workers, cut = call('ZRANGEBYSCORE', K.lifelines, int(now), '+inf'), {}
for _, worker in ipairs(workers) do
  if not has_lifeline(worker) then cut[#cut + 1] = worker end
end
return named{listed = #workers, cut = cut}
