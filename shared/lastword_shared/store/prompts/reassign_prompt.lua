-- Stores an open prompt again, with other people to decide it. Its copy follows by a relay.
-- Input: prompt, json, owner, is_relayed.
-- Output: none.

local turn, place = string.match(args.prompt, '(%w+)-(%d)')
local key = K.turn(turn)
if not call('ZSCORE', K.prompts, args.prompt) or call('EXISTS', key) == 0 then return 0 end
call('HSET', key, 'prompt:' .. place, args.json)
if args.owner then call('HSET', key, 'owner:' .. place, args.owner) else call('HDEL', key, 'owner:' .. place) end
if args.is_relayed then call('ZADD', K.relays, int(now), args.prompt) end
