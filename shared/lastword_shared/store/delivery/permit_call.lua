-- Lets the owner make one platform call: checks the lease, charges every budget and stores the
-- intent, or else says how long to wait.
-- Input: chat, token, room, account, priority, awaited, budgets, turn, receipts, kind.
-- Output: verdict, which is granted, short or parked, and wait. It is false if the chat has another
-- owner.
-- Includes: budgets, chat_lease.

if not owns(args.chat, args.token) then return false end
local parked = math.max(call('PTTL', K.parked(args.room)), call('PTTL', K.parked(args.account)))
if parked > 0 then return named{verdict = 'parked', wait = parked} end
local wait = charge(args.chat, args.priority, args.awaited, args.budgets)
if wait then return named{verdict = 'short', wait = wait} end
if call('EXISTS', K.turn(args.turn)) == 1 then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
call('HSET', K.state(args.chat), 'call', args.kind or '') -- By this, end_leases.lua knows what is in flight.
return named{verdict = 'granted', wait = 0}
