-- Opens a turn that a program writes. With `resume`, it takes over an unfinished turn that was
-- opened so too. The token lets a caller whose reply was lost ask again.
-- Input: chat, turn, token, resume, max_tries, limit, remember, author, mentions, trace, worker.
-- Output: its attempt, or 0 if the turn is someone else's, or 'full' if the chat has too many turns
-- that are not settled.
-- Includes: missed, person_index, requests, sent_turns, turn_state.

local chat, turn, key = args.chat, args.turn, K.turn(args.turn)
local t = fields(key, 'state', 'opened_by', 'attempt', 'resume_ms', 'stop')
if t.opened_by == args.token then return tonumber(t.attempt) end
if t.state then
  local can_resume = args.resume and t.resume_ms and t.state == 'running' and not t.stop
  if not can_resume or tonumber(t.attempt) >= args.max_tries then return 0 end
  call('HDEL', key, 'error')
else
  if call('ZSCORE', K.seen(chat), turn) then return 0 end -- It was delivered, and has been shed.
  if args.limit and call('ZCARD', K.open(chat)) >= args.limit then return 'full' end
  create_turn(chat, turn, 'outside')
  if args.author then
    note_staff(chat, turn, args.author, args.remember)
  elseif args.remember then
    note_sent(chat, turn)
  end
  set_fields(key, {mentions = args.mentions})
  note_mentioned(chat, args.mentions)
  if args.trace then store_request(chat, turn, {trace = args.trace}) end
end

call('HSET', key, 'opened_by', args.token)
if args.resume then
  call('HSET', key, 'resume_ms', args.resume)
  call('HINCRBY', key, 'tries', 1)
end
return start_attempt(chat, turn, args.worker)
