-- Says whether a turn should skip a provider: false if not, and otherwise the kind of its fault and
-- the time until it may be asked. After each rest, the first turn that asks becomes its one probe.
local key = K.provider(args.provider)
local p = fields(key, 'kind', 'down_since', 'failed_at', 'retry_after', 'probe', 'probe_attempt',
  'probe_at')
if not p.down_since then return false end

-- A probe needs no timer, since it lasts exactly as long as its attempt holds a lease.
if p.probe then
  local t = fields(K.turn(p.probe), 'attempt', 'lease_until', 'first_text_at')
  if t.attempt == p.probe_attempt and not lapsed(t.lease_until) then
    local answering = (tonumber(t.first_text_at) or 0) > tonumber(p.probe_at)
    if answering or p.probe == args.turn then return false end
    return {p.kind, 0}
  end
end

-- The rest grows with the outage. It is long for a turn that has a backup to go to, because the
-- probe of a provider that hangs keeps its reader waiting.
local lasted = p.failed_at - p.down_since
local rest = args.eager and math.max(2000, math.min(lasted / 4, 10000))
  or math.max(30000, math.min(lasted, 300000))
local left = p.failed_at + math.max(rest, math.min(tonumber(p.retry_after), 300000)) - now
if left > 0 then return {p.kind, math.ceil(left)} end
call('HSET', key, 'probe', args.turn, 'probe_attempt', int(args.attempt), 'probe_at', int(now))
return false
