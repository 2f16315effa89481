-- Makes a turn that is finished from the start, such as a notice, once. The chat's preferences
-- change in the same step, so a repeated update cannot undo a later one.
-- Input: chat, turn, preferences, language, about, worker, closing.
-- Output: 1 if it made the turn.
-- Includes: chat_memory, finish, person_index, turn_state.

local MOST_NOTICES = 8
local chat, turn = args.chat, args.turn
if is_known(chat, turn) then return 0 end
for name, value in pairs(args.preferences) do call('HSET', K.state(chat), name, value) end

local waiting = 0
for _, other in ipairs(call('ZRANGE', K.open(chat), -50, -1)) do
  if call('HGET', K.turn(other), 'source') == 'notice' then waiting = waiting + 1 end
end
if waiting >= MOST_NOTICES then return 0 end

create_turn(chat, turn, 'notice')
note_about(chat, turn, args.about)
start_attempt(chat, turn, args.worker)
if args.language then call('HSET', K.turn(turn), 'language', args.language) end
finish(chat, turn, args.closing)
return 1
