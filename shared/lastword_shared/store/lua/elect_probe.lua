-- Makes a shard's probe that of the whole fleet, if there is none or if it is the one `instead_of`.
-- Returns the fleet's probe, as its shard and its turn.
local key = K.provider(args.provider)
local p = fields(key, 'kind', 'fleet_probe')
if p.fleet_probe and p.fleet_probe ~= args.instead_of then return p.fleet_probe end
if p.kind then call('HSET', key, 'fleet_probe', args.probe) end
return args.probe
