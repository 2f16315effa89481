-- Takes a turn off the dead letters. It stays readable until it expires.
-- Input: turn.
-- Output: 1 if it was there.

if call('ZREM', K.dead, args.turn) == 0 then return 0 end
if call('EXISTS', K.turn(args.turn)) == 1 then call('HSET', K.turn(args.turn), 'dropped_at', int(now)) end
return 1
