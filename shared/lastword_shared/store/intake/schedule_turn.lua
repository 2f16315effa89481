-- Stores a question or a whole answer for a later time, once. Until then the turn is on no list of
-- open work, so nothing waits for it.
-- Input: chat, turn, limit, at, fields, request.
-- Output: scheduled, repeat or full.
-- Includes: chat_memory, requests, turn_state.

local chat, turn = args.chat, args.turn
if is_known(chat, turn) then return 'repeat' end
if call('ZCARD', K.upcoming(chat)) >= args.limit then
  call('DEL', K.files(turn))
  return 'full'
end

move(turn, 'schedule')
call('HSET', K.turn(turn), 'chat', chat, 'accepted_at', int(now), 'scheduled_for', int(args.at))
set_fields(K.turn(turn), args.fields)
if next(args.request) then store_request(chat, turn, args.request) end
if ARGV[2] then call('HSET', K.turn(turn), 'draft', ARGV[2]) end
call('PERSIST', K.files(turn))

-- A chat's turns for the same time keep the order in which they came.
local place = math.max(args.at, now)
while call('ZCOUNT', K.upcoming(chat), int(place), int(place)) > 0 do place = place + 1 end
call('ZADD', K.upcoming(chat), int(place), turn)
call('ZADD', K.scheduled, int(place), turn)
return 'scheduled'
