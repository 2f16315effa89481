-- Delivers a dead turn's final again as a new turn, once, and takes it off the dead letters. Its
-- files were staged before.
-- Input: dead, turn, worker.
-- Output: 1 if it made the new turn.
-- Includes: finish, person_index, requests, turn_state.

local dead, turn = args.dead, args.turn
local t = fields(K.turn(dead), 'chat', 'state', 'final', 'status', 'retried_as', 'about', 'author', 'prompts', 'undecided',
  'mentions', 'language', 'resends_answer')
local request = request_fields(dead, 'kind', 'sender', 'reply_to', 'language')
if t.state ~= 'dead' then return false end
if t.retried_as then return 0 end

create_turn(t.chat, turn, 'retry')
set_fields(K.turn(turn), {retry_of = dead, author = t.author or nil, mentions = t.mentions or nil})
if request.kind == 'question' or t.resends_answer then call('HSET', K.turn(turn), 'resends_answer', 1) end
if request.reply_to then store_request(t.chat, turn, {reply_to = request.reply_to}) end
note_about(t.chat, turn, t.about or request.sender and string.match(t.chat, '^[^:]*:') .. request.sender)
-- The prompts stay the dead turn's, which holds their decisions. This one only shows them.
if t.prompts then
  call('HSET', K.turn(turn), 'prompts', t.prompts, 'undecided', t.undecided)
  for place = 0, t.prompts - 1 do
    for name, value in pairs(fields(K.turn(dead), 'prompt:' .. place, 'decision:' .. place)) do
      if value then call('HSET', K.turn(turn), name, value) end
    end
  end
end
start_attempt(t.chat, turn, args.worker)
set_fields(K.turn(turn), {language = request.language or t.language or nil})
finish(t.chat, turn, {final = t.final, status = t.status})
call('HSET', K.turn(dead), 'retried_as', turn)
call('ZREM', K.dead, dead)
return 1
