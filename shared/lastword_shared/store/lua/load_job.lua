-- Reads a turn, and as much of its chat's history as fits, newest first.
local turn = call('HGETALL', K.turn(args.turn))
local chat = call('HGET', K.turn(args.turn), 'chat')
local history, room = {}, args.characters
for index = 1, chat and args.turns or 0 do
  local entry = call('LINDEX', K.history(chat), -index)
  if not entry then break end
  room = room - characters(entry)
  if room < 0 then break end
  history[index] = entry
end
return {turn, history}
