-- Delivers a dead turn's final again as a new turn, once, and takes it off the dead letters. Its
-- files were staged before. Returns 1 if it made the new turn.
local dead, turn = args.dead, args.turn
local t = fields(K.turn(dead), 'v', 'chat', 'state', 'final', 'status', 'reply_to', 'retried_as')
if t.state ~= 'dead' then return false end
if t.retried_as then return 0 end

create_turn(t.chat, turn, 'retry')
call('HSET', K.turn(turn), 'retry_of', dead, 'reply_to', t.reply_to or '')
require_version(turn, tonumber(t.v))
start(t.chat, turn, args.worker)
finish(t.chat, turn, {final = t.final, status = t.status})
call('HSET', K.turn(dead), 'retried_as', turn)
call('ZREM', K.dead, dead)
return 1
