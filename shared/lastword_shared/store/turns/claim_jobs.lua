-- Starts an attempt at each due job. A claimed job stays in the queue, due again when its lease
-- ends. A job that may not run again leaves the queue, and the watchdog closes its turn.
--
-- A process that dies takes all its turns with it, and does not say which was to blame. So a turn
-- that is lost twice in the same step is a suspect. Suspects are sorted into cells that shrink with
-- each loss, and a process runs those of one cell at a time. Only a turn's last try can fail it,
-- and that try has a process to itself.
--
-- A job whose account or person has its share of this process is passed over.
-- Input: occupancy, jobs_elsewhere, max_tries, steady, worker, limit.
-- Output: 'ask' if it must know `jobs_elsewhere`, or else next_in, attempts and failing_providers.
-- Includes: backlog_pause, jobs, requests, turn_state.

local LOOKED_AT = 50 -- Jobs that must stay in the queue do not use up the caller's limit.
local SORTING_TRIES = 6 -- This many take a suspect through cells of 512, 64 and 8 to its own.
local IDLE_PROCESS_WAIT = 30000 -- After this long, a last try displaces the turns of a busy process.
local ALONE = 'alone'

local here = args.occupancy
local claimed = {}
local must_ask, has_left_one = false, false
local due = call('ZRANGEBYSCORE', K.jobs, 0, int(now), 'LIMIT', 0, LOOKED_AT)
local passed_over = {}
for _, holder in ipairs(here.passed_over) do passed_over[holder] = true end

local function has_its_share(t)
  local account = string.match(t.chat, '^[^:]*')
  return not t.stop and (passed_over[account] or passed_over[account .. ' ' .. (t.sender or '')])
end

-- Returns the cell of a suspect, and how many that holds.
local function cell_of(t, losses)
  if losses == 0 or t.stop then return end
  -- A low `max_tries` must not make a crowd of bystanders run one by one. But a tool has effects,
  -- so it never runs more often than that allows.
  local in_a_crowd = not t.tool and (args.jobs_elsewhere or call('ZCARD', K.jobs) > 1)
  local last = in_a_crowd and math.max(args.max_tries, SORTING_TRIES) or args.max_tries
  if losses + 1 >= last then return ALONE, 1 end
  if losses == 1 then return end
  local size = 8 ^ math.max(0, math.min(last, SORTING_TRIES) - 1 - losses)
  return (t.tool and 'tool ' or 'model ') .. losses, size
end

local function has_room_for(t, cell, size)
  if not cell then return true end
  if here.suspects > 0 then return cell == here.cell and here.suspects < size end
  if cell ~= ALONE then return true end
  return #claimed == 0 and (here.turns == 0 or lapsed((t.lease_until or 0) + IDLE_PROCESS_WAIT))
end

local function claim(job)
  local turn = string.sub(job, #PREFIX + 2)
  local key = K.turn(turn)
  local t = fields(key, 'chat', 'state', 'tries', 'stop', 'lease_until', 'losses', 'tool', 'rejoinable')
  if not is_unfinished(t.state) then return dequeue(turn) end
  t.sender = request_fields(turn, 'sender').sender
  local lost = t.state == 'running' and t.lease_until ~= false
  local losses = (tonumber(t.losses) or 0) + (lost and 1 or 0)
  if losses > 0 and SHARD and args.jobs_elsewhere == nil and call('ZCARD', K.jobs) == 1 then
    must_ask = true -- The only job of a shard may still be one of a crowd.
    return
  end
  local cell, size = cell_of(t, losses)
  if lost and not args.steady then
    call('ZADD', K.jobs, int(now + 1000), job)
  elseif lost and (is_stopped_for_good(t) or tonumber(t.tries) >= args.max_tries) then
    dequeue(turn)
  elseif has_its_share(t) then
    -- It keeps its place, unless it hides the jobs of others.
    if #due == LOOKED_AT then call('ZADD', K.jobs, int(now + backlog_pause(K.jobs)), job) else has_left_one = true end
  elseif not has_room_for(t, cell, size) then
    call('ZADD', K.jobs, int(now + 1000), job)
  else
    write_job(turn, now + LEASE)
    call('ZREM', K.waiting, turn)
    call('HSET', key, 'tries', cell == ALONE and args.max_tries or 1)
    if lost then call('HSET', key, 'losses', losses) end
    if cell then here.cell, here.suspects = cell, here.suspects + 1 end
    claimed[#claimed + 1] = named{
      turn = turn, number = start_attempt(t.chat, turn, args.worker), taken_over = lost, cell = cell or '',
      chat = t.chat, sender = t.sender or '',
    }
  end
end

for _, job in ipairs(due) do
  if #claimed == args.limit or here.cell == ALONE then break end
  claim(job)
end
if must_ask and not claimed[1] then return 'ask' end
local next_due = tonumber(call('ZRANGE', K.jobs, 0, 0, 'WITHSCORES')[2])
if has_left_one and not claimed[1] then next_due = now + 100 end
local failing = claimed[1] and call('ZRANGEBYSCORE', K.providers, int(now), '+inf') or {}
return named{next_in = next_due and next_due - now or LEASE, attempts = claimed, failing_providers = failing}
