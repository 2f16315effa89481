-- Moves an older turn's question into a request of its own, which expires with the turn.
-- Input: turn, request, changed, dropped.
-- Output: 1 if the turn was an older one.
-- Includes: requests.

local key = K.turn(args.turn)
if not call('HGET', key, 'v') then return 0 end
if next(args.request) then
  store_request(call('HGET', key, 'chat'), args.turn, args.request)
  local left = call('PTTL', key)
  if left > 0 then call('PEXPIRE', K.request(args.turn), left) end
end
set_fields(key, args.changed)
call('HDEL', key, unpack(args.dropped))
-- A failed question that died was on both lists, even once it had been asked again.
local t = fields(key, 'state', 'status', 'asked_again_as')
if t.state == 'dead' and t.status == 'failed' then
  call('ZREM', K.failed, args.turn)
  if t.asked_again_as then call('ZREM', K.dead, args.turn) end
end
return 1
