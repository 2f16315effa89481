-- Stores a turn's receipts for the chat's owner. A wait that the platform imposed binds the
-- fleet whoever reports it. Nothing is written for a turn that was forgotten.
local known = call('EXISTS', K.turn(args.turn)) == 1
if known and args.park and call('PTTL', K.parked(args.park)) < args.park_for then
  call('SET', K.parked(args.park), args.turn, 'PX', int(args.park_for))
end
if not owns(args.chat, args.token) then return false end
if known then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
call('HDEL', K.state(args.chat), 'call')
return 1
