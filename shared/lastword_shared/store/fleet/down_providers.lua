-- Lists the providers that are down, each with the kind of its fault and how long that has lasted.
-- Input: none.
-- Output: name, kind and lasted for each.

local down = {}
for _, name in ipairs(call('ZRANGEBYSCORE', K.providers, int(now), '+inf')) do
  local p = fields(K.provider(name), 'kind', 'down_since')
  if p.down_since then down[#down + 1] = named{name = name, kind = p.kind, lasted = now - p.down_since} end
end
return down
