-- Puts a running turn back in the queue, to wait for a fact that is out of reach. It then has no
-- lease and no worker, and the wait counts toward none of its limits. A repeat changes nothing.
-- Input: turn, attempt.
-- Output: 1 if it put the turn back.
-- Includes: bells, jobs.

local SHORTEST, LONGEST = 500, 5000

local turn, key = args.turn, K.turn(args.turn)
local t = fields(key, 'state', 'attempt', 'lease_until', 'accepted_at')
if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt or not t.lease_until then return 0 end
call('HINCRBY', key, 'tries', -1)
call('HDEL', key, 'lease_until', 'waiting_since')
write_job(turn, now + math.max(SHORTEST, math.min((now - t.accepted_at) / 4, LONGEST)))
ring_doorbell('agent') -- So that a worker learns when it is due.
return 1
