-- A turn gives up trying a provider again, since one in another shard already does.
local key = K.provider(args.provider)
if call('HGET', key, 'probe') == args.turn then call('HDEL', key, 'probe') end
