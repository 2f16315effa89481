-- Tells one shard of a wait that the platform imposed on a whole account.
-- Input: account, park_for, turn.
-- Output: none.

local key = K.parked(args.account)
if call('PTTL', key) < args.park_for then call('SET', key, args.turn, 'PX', int(args.park_for)) end
