-- Changes a question that the chat has seen no answer to, or holds it back for a further part.
-- Input: chat, turn, revision, arrival, request, part, mark, hold.
-- Output: 1, or 0 if it is too late or the question has changed, or what `erasure_verdict` says.
-- Includes: chat_memory, erasure_marks, jobs, journal, missed, person_index, requests, turn_state.

local chat, turn, key = args.chat, args.turn, K.turn(args.turn)
local t = fields(key, 'state', 'lease_until')
local is_an_edit = args.request and not args.part
local is_open = can_be_amended(turn) or (is_an_edit and waits_for_staff(chat, turn))
if not is_open or (args.revision and tonumber(request_fields(turn, 'revision').revision) ~= args.revision) then
  return 0
end

local erasure = erasure_verdict(chat, args.arrival)
if erasure then return erasure end
note_quoted(chat, args.arrival)
if args.request then
  set_fields(K.request(turn), args.request)
  journal('message.received', chat, {turn = turn, key = call('HINCRBY', K.request(turn), 'revision', 1)})
end
if args.part then
  first_sight(chat, args.part)
  note_asked(chat, turn, args.mark)
end
if args.hold then call('HSET', key, 'hold_until', int(now + args.hold)) end
-- A lone text is never held, so it may be with the model when its forwards come. That attempt is
-- fenced, and its try refunded.
if t.state == 'running' and t.lease_until then
  call('HINCRBY', key, 'attempt', 1)
  call('HINCRBY', key, 'tries', -1)
  call('HDEL', key, 'lease_until')
end
if call('ZSCORE', K.jobs, job_id(turn)) then enqueue(turn) end
return 1
