-- Stores a question or a whole answer for a later time, once. Until then the turn is on no list of
-- open work, so nothing waits for it and no older worker meets it.
local chat, turn = args.chat, args.turn
if call('EXISTS', K.turn(turn)) == 1 or call('ZSCORE', K.seen(chat), turn) then return 'repeat' end
if call('ZCARD', K.upcoming(chat)) >= args.limit then
  call('DEL', K.files(turn))
  return 'full'
end

move(turn, 'schedule')
call('HSET', K.turn(turn), 'v', 1, 'chat', chat, 'accepted_at', int(now), 'scheduled_for', int(args.at))
for name, value in pairs(args.fields) do call('HSET', K.turn(turn), name, value) end
if ARGV[2] then call('HSET', K.turn(turn), 'draft', ARGV[2]) end
keep_files(turn)

-- A chat's turns for the same time keep the order in which they came.
local place = math.max(args.at, now)
while call('ZCOUNT', K.upcoming(chat), int(place), int(place)) > 0 do place = place + 1 end
call('ZADD', K.upcoming(chat), int(place), turn)
call('ZADD', K.scheduled, int(place), turn)
return 'scheduled'
