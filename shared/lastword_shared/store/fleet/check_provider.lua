-- Says whether a turn should skip a provider. After each rest, the first turn that asks becomes
-- this shard's one probe, and goes ahead.
-- Input: provider, turn, eager, attempt.
-- Output: false if it may ask, or else the kind of the fault and the rest that is left.

-- Returns the turn of this shard that is trying a provider again, and whether it is being answered.
-- A probe needs no timer, since it lasts exactly as long as its attempt holds a lease.
local function live_probe(key)
  local p = fields(key, 'probe', 'probe_attempt', 'probe_at')
  if not p.probe then return end
  local t = fields(K.turn(p.probe), 'attempt', 'lease_until', 'first_text_at')
  if t.attempt ~= p.probe_attempt or lapsed(t.lease_until) then return end
  return p.probe, (tonumber(t.first_text_at) or 0) > tonumber(p.probe_at)
end

local key = K.provider(args.provider)
local p = fields(key, 'kind', 'down_since', 'failed_at', 'retry_after')
if not p.down_since then return false end

local probe, answering = live_probe(key)
if answering or probe == args.turn then return false end
if probe then return named{kind = p.kind, rest = 0} end

-- The rest grows with the outage. It is long for a turn that has a backup to go to, because the
-- probe of a provider that hangs keeps its reader waiting.
local lasted = p.failed_at - p.down_since
local rest = args.eager and math.max(2000, math.min(lasted / 4, 10000))
  or math.max(30000, math.min(lasted, 300000))
local left = p.failed_at + math.max(rest, math.min(tonumber(p.retry_after), 300000)) - now
if left > 0 then return named{kind = p.kind, rest = math.ceil(left)} end
call('HSET', key, 'probe', args.turn, 'probe_attempt', int(args.attempt), 'probe_at', int(now))
return false
