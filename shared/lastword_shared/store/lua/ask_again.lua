-- Asks the question of an earlier turn again as a new turn, once for each id. Its files were staged
-- before. What the earlier asking still does or waits for ends in the same step, so that only one of
-- the two can be approved. Answers accepted, repeat, full or gone.
-- include lib_decide
local earlier, turn = args.earlier, args.turn
if call('EXISTS', K.turn(turn)) == 1 then return 'repeat' end
local asked = fields(K.turn(earlier), 'chat', 'sender', 'accepted_at')
-- A question that is being erased is as good as gone.
local chat = asked.chat and erased_at(asked.chat, asked.sender) < tonumber(asked.accepted_at) and asked.chat
if not chat or call('LLEN', K.inbox(chat)) >= args.depth then
  call('DEL', K.files(turn))
  return chat and 'full' or 'gone'
end

local last = earlier
for _ = 1, 1000 do
  local resumed = call('HGET', K.turn(last), 'resumed_as')
  if not resumed or call('EXISTS', K.turn(resumed)) == 0 then break end
  last = resumed
end
local t = fields(K.turn(last), 'state', 'sender', 'spent', 'lease_until')
if unfinished(t.state) then
  call('HSETNX', K.turn(last), 'stop', int(now))
  if call('ZSCORE', K.waiting, last) and not t.lease_until then enqueue(last) end
end
cancel_prompts_of_turn(last)
if args.by_asker then cancel_prompts(chat, t.sender or '') end

create_turn(chat, turn, 'agent')
if t.spent then call('HSET', K.turn(turn), 'spent', t.spent) end
for name, value in pairs(fields(K.turn(earlier), unpack(args.question_fields))) do
  if value then call('HSET', K.turn(turn), name, value) end
end
if call('HGET', K.turn(turn), 'agent') then require_version(turn, 3) end
if args.remarks then call('HSET', K.turn(turn), 'remarks', args.remarks) end
call('HSET', K.turn(turn), 'retry_of', earlier)
for _, replaced in ipairs({earlier, last}) do
  call('HSET', K.turn(replaced), 'asked_again_as', turn)
  call('ZREM', K.failed, replaced)
end
call('RPUSH', K.inbox(chat), turn)
advance(chat)
return 'accepted'
