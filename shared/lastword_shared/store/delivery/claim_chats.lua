-- Leases due chats to a worker. A leased chat stays in the schedule, due again when its lease ends.
-- A worker that holds clearly more than another leaves fresh work to it for a moment, and is told
-- how many chats to hand over. A chat is left to another worker if only that has its account.
-- Input: load, worker, accounts, passed_over, limit, steady, token.
-- Output: now, next_in, is_crowded, surplus, chats.
-- Includes: backlog_pause, bells, chat_lease.

local total, workers, lightest = args.load, 1, args.load
local others = {}
local loads = call('HGETALL', K.loads)
for i = 1, #loads, 2 do
  local load, at, accounts = string.match(loads[i + 1], '(%d+) (%d+)(.*)')
  local is_recent = now - at <= 1500
  -- Workers seldom look at a quiet shard, so it remembers their accounts for longer than their loads.
  if not is_recent and (not SHARD or now - at > LEASE) then
    call('HDEL', K.loads, loads[i])
  elseif loads[i] ~= args.worker then
    if is_recent then
      total, workers, lightest = total + load, workers + 1, math.min(lightest, tonumber(load))
    end
    others[loads[i]] = accounts
  end
end
local crowded = args.load > lightest * 1.1 + 2
local due_by = crowded and now - 300 or now

-- Returns a worker that has a chat's account, unless this one has it too.
local function better_worker(chat)
  local account = ' ' .. string.match(chat, '^[^:]*') .. ' '
  if string.find(' ' .. args.accounts .. ' ', account, 1, true) then return end
  local maybe
  for worker, accounts in pairs(others) do
    if string.find(accounts, account, 1, true) then return worker end
    -- A * stands for the accounts that are added at run time.
    if string.find(accounts, '*', 1, true) then maybe = worker end
  end
  return not string.find(args.accounts, '*', 1, true) and maybe
end

local claimed, called, has_left_one = {}, {}, false
local looked_at = next(args.passed_over) and math.max(args.limit, 50) or args.limit
local due = call('ZRANGEBYSCORE', K.due, 0, int(due_by), 'LIMIT', 0, looked_at)
for _, chat in ipairs(due) do
  if #claimed == args.limit then break end
  local state = fields(K.state(chat), 'owner', 'lease_until', 'not_before')
  local free_at = math.max(tonumber(state.lease_until) or 0, tonumber(state.not_before) or 0)
  local better = better_worker(chat)
  if free_at > now then
    make_due(chat, free_at)
  elseif args.passed_over[string.match(chat, '^[^:]*')] then
    -- Its account has its share of this worker. It keeps its place, unless it hides others' chats.
    if #due == looked_at then make_due(chat, now + backlog_pause(K.due)) else has_left_one = true end
  elseif better then
    if not called[better] then ring(K.bell(better), SHARD or 'doorbell') end
    called[better] = true
    -- If that worker is busy, the chat must not keep this one from the chats behind it.
    if now - call('ZSCORE', K.due, chat) > 1000 then make_due(chat, now) end
  elseif state.owner and not args.steady then
    make_due(chat, now + 500)
  else
    lease(chat, args.worker, args.token)
    claimed[#claimed + 1] = named{chat = chat, is_taken_over = state.owner ~= false}
  end
end
call('HSET', K.loads, args.worker, int(args.load + #claimed) .. ' ' .. int(now) .. ' ' .. args.accounts .. ' ')
call('PEXPIRE', K.loads, LEASE)

local next_due = tonumber(call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]) or now + LEASE
if (next(called) or has_left_one) and not claimed[1] then next_due = math.max(next_due, now + 100) end
if crowded and next_due <= now then ring_doorbell('delivery') end
local surplus = crowded and math.max(0, args.load - math.ceil(total / workers)) or 0
return named{now = now, next_in = next_due - due_by, is_crowded = crowded, surplus = surplus, chats = claimed}
