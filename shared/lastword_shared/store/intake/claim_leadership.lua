-- Takes, renews or gives up the lease of a job that one replica at a time may do.
-- Input: name, worker, resign.
-- Output: 1 unless another replica leads.

local key = K.leader(args.name)
local leader = call('GET', key)
if leader and leader ~= args.worker then return 0 end
if args.resign then call('DEL', key) else call('SET', key, args.worker, 'PX', LEASE) end
return 1
