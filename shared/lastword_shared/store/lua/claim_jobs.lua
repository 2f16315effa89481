-- Starts an attempt at each due job. A claimed job stays in the queue, due again when its lease
-- ends. A job that may not run again leaves the queue, and the watchdog closes its turn.
local claimed = {}
for _, job in ipairs(call('ZRANGEBYSCORE', K.jobs, 0, int(now), 'LIMIT', 0, args.limit)) do
  local turn = string.sub(job, #PREFIX + 2)
  local t = fields(K.turn(turn), 'v', 'chat', 'state', 'tries', 'stop', 'lease_until')
  local taken_over = t.state == 'running' and t.lease_until ~= false
  if not unfinished(t.state) then
    dequeue(turn)
  elseif tonumber(t.v) > VERSION or (taken_over and not args.steady) then
    call('ZADD', K.jobs, int(now + 1000), job)
  elseif t.state == 'running' and (t.stop or tonumber(t.tries) >= args.max_tries) then
    dequeue(turn)
  else
    write_job(turn, now + LEASE)
    call('HINCRBY', K.turn(turn), 'tries', 1)
    claimed[#claimed + 1] = {turn, start(t.chat, turn, args.worker), taken_over and 1 or 0}
  end
end
local next_due = tonumber(call('ZRANGE', K.jobs, 0, 0, 'WITHSCORES')[2])
return {next_due and next_due - now or LEASE, claimed}
