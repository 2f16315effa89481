-- Asks the question of an earlier turn again as a new turn, once for each id. Its files were staged
-- before. Answers accepted, repeat, full or gone.
local earlier, turn = args.earlier, args.turn
if call('EXISTS', K.turn(turn)) == 1 then return 'repeat' end
local chat = call('HGET', K.turn(earlier), 'chat')
if not chat or call('LLEN', K.inbox(chat)) >= args.depth then
  call('DEL', K.files(turn))
  return chat and 'full' or 'gone'
end

create_turn(chat, turn, 'agent')
for name, value in pairs(fields(K.turn(earlier), unpack(args.question_fields))) do
  if value then call('HSET', K.turn(turn), name, value) end
end
if call('HGET', K.turn(turn), 'agent') then require_version(turn, 3) end
if args.remarks then call('HSET', K.turn(turn), 'remarks', args.remarks) end
call('HSET', K.turn(turn), 'retry_of', earlier)
call('HSET', K.turn(earlier), 'asked_again_as', turn)
call('ZREM', K.failed, earlier)
call('RPUSH', K.inbox(chat), turn)
advance(chat)
return 'accepted'
