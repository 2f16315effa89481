-- Stores a turn's receipts for the chat's owner. A wait that the platform imposed binds the fleet
-- whoever reports it. Nothing is written for a turn that was forgotten. The owner's call has ended,
-- and it must ask again if it wants text to ring its bell.
-- Input: turn, park, park_for, chat, token, receipts.
-- Output: 1. It is false if the chat has another owner.
-- Includes: chat_lease.

local known = call('EXISTS', K.turn(args.turn)) == 1
if known and args.park and call('PTTL', K.parked(args.park)) < args.park_for then
  call('SET', K.parked(args.park), args.turn, 'PX', int(args.park_for))
end
if not owns(args.chat, args.token) then return false end
if known then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
call('HDEL', K.state(args.chat), 'call', 'listening')
return 1
