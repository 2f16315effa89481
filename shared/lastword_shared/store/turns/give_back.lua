-- Hands a running turn to another agent worker at once, and refunds the try.
-- Input: turn, attempt.
-- Output: 1 if it handed the turn back.
-- Includes: jobs.

local t = fields(K.turn(args.turn), 'state', 'attempt', 'lease_until')
if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt or not t.lease_until then return 0 end
call('HINCRBY', K.turn(args.turn), 'tries', -1)
call('HDEL', K.turn(args.turn), 'lease_until')
enqueue(args.turn)
return 1
