-- Accepts a question once: from here on the turn ends acked or dead. A person's message has a
-- mark, and leaves what later parts, edits and follow-ups need.
-- include lib_busy
-- include lib_decide
-- include lib_late
-- include lib_sent
local chat, turn, asked = args.chat, args.turn, args.fields
if call('EXISTS', K.turn(turn)) == 1 or call('ZSCORE', K.seen(chat), turn) then return 'repeat' end
local erasure = meets_erasure(chat, args.arrival)
if erasure then
  call('DEL', K.files(turn))
  return erasure
end
-- Once the inbox is full, there is as much room again for those who have nothing in it. So nobody
-- can shut the others out of a group, or keep /new away.
local function has_room()
  local waiting = call('LLEN', K.inbox(chat))
  if waiting < args.depth or waiting >= 2 * args.depth then return waiting < args.depth end
  for _, other in ipairs(waiting_in(chat)) do
    local t = fields(K.turn(other), 'kind', 'sender')
    if (t.kind == 'new') == (asked.kind == 'new') and (t.sender or '') == (asked.sender or '') then return false end
  end
  return true
end
if not has_room() then
  call('DEL', K.files(turn))
  return 'full'
end

local current = call('HGET', K.state(chat), 'answering')
-- The turn that takes a cancellation in goes first, so that the history stays in order.
cancel_prompts(chat, asked.sender or '', asked.kind == 'new')
create_turn(chat, turn, 'agent')
asked.asked_at = int(now)
set_fields(K.turn(turn), asked)
note_asker(chat, asked.sender, args.is_direct)
note_quoted(chat, args.arrival)
if asked.agent then require_version(turn, 3) end -- An older agent would answer as the default one.
if args.mark then
  call('HSET', K.turn(turn), 'revision', 0)
  note_asked(chat, turn, args.mark)
  call('ZADD', K.seen(chat), int(now), 'asker:' .. asked.sender)
  if args.read_until then call('HSET', K.state(chat), 'thread_read_until', args.read_until) end
  if args.hold > 0 then call('HSET', K.turn(turn), 'hold_until', int(now + args.hold)) end
end
if (asked.sender or '') ~= '' then
  call('ZADD', K.people, int(now), chat .. '\t' .. asked.sender .. '\t' .. (args.sender_name or ''))
  call('PEXPIRE', K.people, RETENTION)
end
-- The talk so far is quoted in this message, or is forgotten with the conversation.
if args.mark or asked.kind == 'new' then call('DEL', K.overheard(chat)) end
take_sent(chat, turn)
meet_busy_agent(chat, current, turn, args.when_busy)
call('RPUSH', K.inbox(chat), turn)
advance(chat)
return 'accepted'
