-- Returns the turn of this shard that is trying a provider again, and whether it is being answered.
-- A probe needs no timer, since it lasts exactly as long as its attempt holds a lease.
local function live_probe(key)
  local p = fields(key, 'probe', 'probe_attempt', 'probe_at')
  if not p.probe then return end
  local t = fields(K.turn(p.probe), 'attempt', 'lease_until', 'first_text_at')
  if t.attempt ~= p.probe_attempt or lapsed(t.lease_until) then return end
  return p.probe, (tonumber(t.first_text_at) or 0) > tonumber(p.probe_at)
end
