-- Accepts a question once: from here on the turn ends acked or dead. A message that follows a
-- held one from the same sender joins it, as the rest of a paste that the client cut in two.
local chat, turn = args.chat, args.turn
if call('EXISTS', K.turn(turn)) == 1 or call('ZSCORE', K.seen(chat), turn) then
  return {'repeat', turn}
end

local last = call('HGET', K.state(chat), 'held')
if last and args.kind == 'question' and not (args.media or args.fields) then
  local held = fields(K.turn(last), 'state', 'sender', 'question', 'hold_until', 'stop')
  if held.state == 'queued' and held.sender == args.sender and not (held.stop or lapsed(held.hold_until)) then
    local question = held.question .. '\n' .. args.text
    if characters(question) > args.max_characters then
      call('HSET', K.turn(last), 'kind', 'too long') -- it is refused whole, not answered in part
    else
      call('HSET', K.turn(last), 'question', question)
    end
    first_sight(chat, turn)
    call('HSET', K.turn(last), 'hold_until', int(now + args.hold))
    if call('ZSCORE', K.jobs, job_id(last)) then enqueue(last) end
    return {'joined', last}
  end
end

if call('LLEN', K.inbox(chat)) >= args.depth then
  call('DEL', K.files(turn))
  return {'full', turn}
end
create_turn(chat, turn, 'agent')
call('HSET', K.turn(turn), 'kind', args.kind, 'question', args.text, 'sender', args.sender,
  'reply_to', args.reply_to)
if args.media then call('HSET', K.turn(turn), 'attachments', args.media) end
if args.fields then
  for name, value in pairs(args.fields) do call('HSET', K.turn(turn), name, value) end
  call('HSET', K.turn(turn), 'revision', 0)
  note_asked(chat, turn, args.mark)
  call('ZADD', K.seen(chat), int(now), 'asker:' .. args.sender)
  if args.read_until then call('HSET', K.state(chat), 'thread_read_until', args.read_until) end
end
-- The talk so far is quoted in this message, or is forgotten with the conversation.
if args.fields or args.kind == 'new' then call('DEL', K.overheard(chat)) end
if args.hold > 0 then
  call('HSET', K.turn(turn), 'hold_until', int(now + args.hold))
  call('HSET', K.state(chat), 'held', turn)
else
  call('HDEL', K.state(chat), 'held')
end
call('RPUSH', K.inbox(chat), turn)
advance(chat)
return {'accepted', turn}
