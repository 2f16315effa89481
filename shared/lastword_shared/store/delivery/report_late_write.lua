-- A worker that was fenced during a call reports the message that it wrote. A delivered turn is
-- reopened, so that its owner rewrites that message or, if it is a stray, deletes it.
-- Input: turn, message.
-- Output: 1 unless the turn is dead or gone.
-- Includes: events, turn_state.

local turn, key = args.turn, K.turn(args.turn)
local t = fields(key, 'chat', 'state', 'touched', 'accepted_at')
if not t.state or t.state == 'dead' then return 0 end
local touched = cjson.decode(t.touched or '[]')
touched[#touched + 1] = args.message
call('HSET', key, 'touched', cjson.encode(touched))
if t.state == 'delivered' then
  move(turn, 'reopen')
  call('PERSIST', key)
  list_as_open(t.chat, turn, t.accepted_at)
  append_final(t.chat, turn)
end
return 1
