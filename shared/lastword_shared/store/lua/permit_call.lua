-- Lets the owner make one platform call: checks the lease, charges every budget and stores the
-- intent, or else says how long to wait.
-- include lib_budget
if not owns(args.chat, args.token) then return false end
local parked = math.max(call('PTTL', K.parked(args.room)), call('PTTL', K.parked(args.account)))
if parked > 0 then return {'parked', parked} end
local wait = charge(args.chat, args.priority, args.awaited, args.budgets)
if wait then return {'short', wait} end
if call('EXISTS', K.turn(args.turn)) == 1 then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
return {'granted', 0}
