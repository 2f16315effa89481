-- Takes back a question whose message was deleted, unless its answer has begun. Its words and files
-- go, and it ends with a final that shows nothing. One that met a pause is no longer kept for the agent.
-- Input: chat, turn, revision, message.
-- Output: 1, or 0 if it is too late or the question has changed.
-- Includes: finish, inbox, missed, turn_state.

local chat, turn, request = args.chat, args.turn, K.request(args.turn)
local is_open, is_missed = can_be_amended(turn), call('ZSCORE', K.missed(chat), turn)
if not (is_open or is_missed) or tonumber(call('HGET', request, 'revision')) ~= args.revision then return 0 end

call('HSET', request, 'kind', 'deleted', 'message', args.message, 'revision', args.revision + 1)
call('DEL', K.files(turn))
if is_missed then
  drop_missed(chat, {turn})
  return 1
end

-- An outside agent's thread may have the question, which the history has not.
local kept = call('HGET', K.turn(turn), 'sent_to_agent') and call('HGET', K.state(chat), 'kept')
if kept then
  kept = cjson.decode(kept)
  kept.thread = ''
  call('HSET', K.state(chat), 'kept', cjson.encode(kept))
end
call('LREM', K.inbox(chat), 0, turn)
start_attempt(chat, turn, 'deletion')
finish(chat, turn, {final = NO_ANSWER, status = 'done'})
return 1
