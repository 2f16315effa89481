-- Leases due chats to a worker. A leased chat stays in the schedule, due again when its lease
-- ends. A worker that holds clearly more than another leaves fresh work to it for a moment, and
-- is told how many chats to hand over.
local total, workers, lightest = args.load, 1, args.load
local loads = call('HGETALL', K.loads)
for i = 1, #loads, 2 do
  local load, at = string.match(loads[i + 1], '(%d+) (%d+)')
  if now - at > 1500 then
    call('HDEL', K.loads, loads[i])
  elseif loads[i] ~= args.worker then
    total, workers, lightest = total + load, workers + 1, math.min(lightest, tonumber(load))
  end
end
local crowded = args.load > lightest * 1.1 + 2
local due_by = crowded and now - 300 or now

local claimed = {}
for _, chat in ipairs(call('ZRANGEBYSCORE', K.due, 0, int(due_by), 'LIMIT', 0, args.limit)) do
  local state = fields(K.state(chat), 'owner', 'lease_until', 'not_before')
  local free_at = math.max(tonumber(state.lease_until) or 0, tonumber(state.not_before) or 0)
  if free_at > now then
    schedule(chat, free_at)
  elseif state.owner and not args.steady then
    schedule(chat, now + 500)
  else
    lease(chat, args.worker, args.token)
    claimed[#claimed + 1] = {chat, state.owner and 1 or 0}
  end
end
call('HSET', K.loads, args.worker, int(args.load + #claimed) .. ' ' .. int(now))
call('PEXPIRE', K.loads, LEASE)

local next_due = tonumber(call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]) or now + LEASE
if crowded and next_due <= now then ring_doorbell('delivery') end
local surplus = crowded and math.max(0, args.load - math.ceil(total / workers)) or 0
return {now, next_due - due_by, crowded and 1 or 0, surplus, claimed}
