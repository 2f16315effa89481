-- Accepts a question once: from here on the turn ends acked or dead. A person's message has a mark,
-- and leaves what later parts, edits and follow-ups need.
-- Input: chat, turn, request, arrival, depth, is_direct, mark, read_until, hold, sender_name,
-- when_busy, question_chars, so_far.
-- Output: accepted, repeat, full, erased or 'quotes the erased'. Or a list, for a further step.
-- Includes: busy_agent, chat_memory, decisions, erasure_marks, inbox, journal, missed, person_index, requests, sent_turns, talk, turn_state.

local chat, turn, request = args.chat, args.turn, args.request
if is_known(chat, turn) then return 'repeat' end
local erasure = args.mark and was_deleted(chat, args.mark) and 'erased' or erasure_verdict(chat, args.arrival)
if erasure then
  call('DEL', K.files(turn))
  return erasure
end
-- Once the inbox is full, there is as much room again for those who have nothing in it. So nobody
-- can shut the others out of a group, or keep /new away.
local function has_room()
  local waiting = call('LLEN', K.inbox(chat))
  if waiting < args.depth or waiting >= 2 * args.depth then return waiting < args.depth end
  for _, other in ipairs(turns_in_inbox(chat)) do
    local t = request_fields(other, 'kind', 'sender')
    if (t.kind == 'new') == (request.kind == 'new') and (t.sender or '') == (request.sender or '') then return false end
  end
  return true
end
local is_for_staff = request.kind == 'question' and is_paused(chat)
-- The turns that an earlier step has resumed do not take its room.
if not (is_for_staff or args.so_far or has_room()) then
  call('DEL', K.files(turn))
  return 'full'
end

if request.kind == 'new' and call('ZCARD', K.missed(chat)) > MISSED_IN_A_STEP then
  drop_missed(chat, call('ZRANGE', K.missed(chat), 0, MISSED_IN_A_STEP - 1))
  return {args.so_far or 0}
end
if request.language and args.is_direct then call('HSET', K.state(chat), 'language', request.language) end
local current = call('HGET', K.state(chat), 'answering')
-- The turn that takes a cancellation in goes first, so that the history stays in order.
local unfinished = cancel_prompts(chat, request.sender or '', request.kind == 'new')
if unfinished then return unfinished end
create_turn(chat, turn, 'agent')
request.asked_at = int(now)
store_request(chat, turn, request)
note_asker(chat, request.sender, args.is_direct)
note_quoted(chat, args.arrival)
if args.mark then
  call('HSET', K.request(turn), 'revision', 0)
  note_asked(chat, turn, args.mark)
  call('ZADD', K.seen(chat), int(now), 'asker:' .. request.sender)
  if args.read_until then call('HSET', K.state(chat), 'thread_read_until', args.read_until) end
  if args.hold > 0 then call('HSET', K.turn(turn), 'hold_until', int(now + args.hold)) end
end
if (request.sender or '') ~= '' then
  call('ZADD', K.people, int(now), chat .. '\t' .. request.sender .. '\t' .. (args.sender_name or ''))
  call('PEXPIRE', K.people, RETENTION)
end
-- A person's message quotes the talk so far already, and a new conversation forgets it.
if args.mark or request.kind == 'new' then call('DEL', K.overheard(chat)) end
quote_talk(chat, turn, args.question_chars)
attach_program_turns(chat, turn)
if request.kind == 'question' then journal('message.received', chat, {turn = turn}) end
if request.kind == 'new' then drop_missed(chat, call('ZRANGE', K.missed(chat), 0, -1)) end
if not is_for_staff then steer_or_interrupt(chat, current, turn, args.when_busy) end
queue_question(chat, turn)
return 'accepted'
