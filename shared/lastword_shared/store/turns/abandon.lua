-- Closes a turn whose producer is gone, unless it has shown life since the watchdog looked.
-- Input: turn, attempt, seq, erased_at, error, closing.
-- Output: 1 if it closed the turn.
-- Includes: finish.

local key = K.turn(args.turn)
local t = fields(key, 'chat', 'state', 'attempt', 'seq', 'lease_until')
local unchanged = tonumber(t.attempt) == args.attempt and tonumber(t.seq) == args.seq
if t.state ~= 'running' or not unchanged or not lapsed(t.lease_until) then return 0 end
if args.erased_at ~= (call('HGET', K.state(t.chat), 'erased_at') or '') then return 0 end
call('HINCRBY', key, 'attempt', 1) -- so a producer that wakes does not take this final for its own
call('HSET', key, 'error', args.error)
finish(t.chat, args.turn, args.closing)
return 1
