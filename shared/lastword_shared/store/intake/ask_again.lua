-- Asks the request of an earlier turn again as a new turn, once for each id. What the earlier asking
-- still does or waits for ends first, so that only one of the two can be approved.
-- Input: earlier, turn, refs, depth, by_asker, remarks, so_far.
-- Output: accepted, repeat, full, paused, gone or 'files gone'. Or a list, for a further step.
-- Includes: chat_memory, decisions, erasure_marks, inbox, jobs, pieces, requests, turn_state.

local earlier, turn = args.earlier, args.turn
if call('EXISTS', K.turn(turn)) == 1 then return 'repeat' end
local first, sender = fields(K.turn(earlier), 'chat', 'accepted_at'), request_fields(earlier, 'sender').sender or ''
local chat = first.chat
-- A question that is being erased is as good as gone.
if not (chat and erased_at(chat, sender) < tonumber(first.accepted_at)) then return 'gone' end
for _, ref in ipairs(args.refs) do
  if not has_file(K.files(request_of(earlier)), ref) then return 'files gone' end
end
if is_paused(chat) then return 'paused' end
if not args.so_far and call('LLEN', K.inbox(chat)) >= args.depth then return 'full' end

local last = earlier
for _ = 1, 1000 do
  local resumed = call('HGET', K.turn(last), 'resumed_as')
  if not resumed or call('EXISTS', K.turn(resumed)) == 0 then break end
  last = resumed
end
local t = fields(K.turn(last), 'state', 'spent')
-- In a further step, the last turn is the one that takes the first step's cancellation in.
if not args.so_far then
  if is_unfinished(t.state) then stop_turn(last) end
  cancel_prompts_of_turn(last)
end
local unfinished = args.by_asker and cancel_prompts(chat, sender)
if unfinished then return unfinished end

create_turn(chat, turn, 'agent')
share_request(turn, earlier)
set_fields(K.turn(turn), {retry_of = earlier, spent = t.spent or nil, remarks = args.remarks})
for _, replaced in ipairs({earlier, last}) do
  call('HSET', K.turn(replaced), 'asked_again_as', turn)
  call('ZREM', K.failed, replaced)
  if call('HGET', K.turn(replaced), 'status') == 'failed' then call('ZREM', K.dead, replaced) end
end
queue_question(chat, turn)
return 'accepted'
