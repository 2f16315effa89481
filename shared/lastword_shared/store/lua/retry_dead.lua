-- Delivers a dead turn's final again as a new turn, once, and takes it off the dead letters. Its
-- files were staged before. Returns 1 if it made the new turn.
local dead, turn = args.dead, args.turn
local t = fields(K.turn(dead), 'v', 'chat', 'state', 'final', 'status', 'reply_to', 'retried_as',
  'about', 'sender', 'prompts', 'undecided')
if t.state ~= 'dead' then return false end
if t.retried_as then return 0 end

create_turn(t.chat, turn, 'retry')
call('HSET', K.turn(turn), 'retry_of', dead, 'reply_to', t.reply_to or '')
note_about(t.chat, turn, t.about or t.sender and string.match(t.chat, '^[^:]*:') .. t.sender)
require_version(turn, tonumber(t.v))
-- The prompts stay the dead turn's, which holds their decisions. This one only shows them.
if t.prompts then
  call('HSET', K.turn(turn), 'prompts', t.prompts, 'undecided', t.undecided)
  for place = 0, t.prompts - 1 do
    for name, value in pairs(fields(K.turn(dead), 'prompt:' .. place, 'decision:' .. place)) do
      if value then call('HSET', K.turn(turn), name, value) end
    end
  end
end
start(t.chat, turn, args.worker)
finish(t.chat, turn, {final = t.final, status = t.status})
call('HSET', K.turn(dead), 'retried_as', turn)
call('ZREM', K.dead, dead)
return 1
