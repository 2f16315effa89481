-- Lets the owner make one platform call: checks the lease, charges every budget and stores the
-- intent, or else says how long to wait.
-- include lib_budget
if not owns(args.chat, args.token) then return false end
local parked = math.max(call('PTTL', K.parked(args.room)), call('PTTL', K.parked(args.account)))
if parked > 0 then return {'parked', parked} end
local wait = charge(args.chat, args.priority, args.awaited, args.budgets)
if wait then return {'short', wait} end
if call('EXISTS', K.turn(args.turn)) == 1 then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
-- The kind of call is for end_leases.lua, and the pace of previews for publish.lua.
local pause = args.next_preview or 0
call('HSET', K.state(args.chat), 'call', args.call or '', 'preview_at', int(now + pause), 'preview_pause', pause)
return {'granted', 0}
