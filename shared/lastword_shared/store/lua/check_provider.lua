-- Says whether a turn should skip a provider: false if not, and otherwise the kind of its fault and
-- the time until it may be asked. After each rest, the first turn that asks becomes this shard's
-- one probe, and gets the kind alone.
-- include lib_probe
local key = K.provider(args.provider)
local p = fields(key, 'kind', 'down_since', 'failed_at', 'retry_after')
if not p.down_since then return false end

local probe, answering = live_probe(key)
if answering or probe == args.turn then return false end
if probe then return {p.kind, 0} end

-- The rest grows with the outage. It is long for a turn that has a backup to go to, because the
-- probe of a provider that hangs keeps its reader waiting.
local lasted = p.failed_at - p.down_since
local rest = args.eager and math.max(2000, math.min(lasted / 4, 10000))
  or math.max(30000, math.min(lasted, 300000))
local left = p.failed_at + math.max(rest, math.min(tonumber(p.retry_after), 300000)) - now
if left > 0 then return {p.kind, math.ceil(left)} end
call('HSET', key, 'probe', args.turn, 'probe_attempt', int(args.attempt), 'probe_at', int(now))
return {p.kind}
