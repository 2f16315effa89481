-- Lets the owner make one platform call: checks the lease, charges every budget and stores the
-- intent, or else says how long to wait. A budget that is short serves its line in order of
-- priority and then of arrival, so previews slow down evenly and a backlog asks about once each.
local chat = args.chat
if not owns(chat, args.token) then return false end
local parked = math.max(call('PTTL', K.parked(args.room)), call('PTTL', K.parked(args.account)))
if parked > 0 then return {'parked', parked} end

local place = args.priority * 1e13 + now

local function waiting_ahead(name)
  local line, returns = K.line(name), K.line_returns(name)
  if call('EXISTS', line) == 0 then return nil end
  for _, absent in ipairs(call('ZRANGEBYSCORE', returns, 0, int(now - 1000), 'LIMIT', 0, 100)) do
    call('ZREM', line, absent)
    call('ZREM', returns, absent)
  end
  call('ZADD', line, 'LT', int(place), chat)
  call('ZADD', returns, int(now), chat)
  return call('ZRANK', line, chat)
end

local function wait_in_line(name, wait)
  call('ZADD', K.line(name), 'LT', int(place), chat)
  call('ZADD', K.line_returns(name), int(now + wait), chat)
  for _, key in ipairs({K.line(name), K.line_returns(name)}) do
    if call('PTTL', key) < wait + 2000 then call('PEXPIRE', key, int(wait + 2000)) end
  end
end

local function leave_line(name)
  call('ZREM', K.line(name), chat)
  call('ZREM', K.line_returns(name), chat)
end

local charges = {}
for index, budget in ipairs(args.budgets) do
  local name, interval, burst, reserve = unpack(budget)
  local full_at = math.max(now, tonumber(call('GET', K.budget(name))) or 0)
  local ahead = waiting_ahead(name)
  local wait = math.ceil(full_at - now + (1 + reserve + (ahead or 0) - burst) * interval)
  if wait > 0 then
    wait_in_line(name, wait)
    return {'short', wait}
  end
  if ahead then leave_line(name) end
  charges[index] = {K.budget(name), full_at + interval}
end

for _, charge in ipairs(charges) do
  call('SET', charge[1], string.format('%.3f', charge[2]), 'PX', int(charge[2] - now + 1))
end
if call('EXISTS', K.turn(args.turn)) == 1 then call('HSET', K.turn(args.turn), 'receipts', args.receipts) end
return {'granted', 0}
