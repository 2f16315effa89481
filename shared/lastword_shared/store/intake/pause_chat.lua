-- Pauses a chat: its agent's questions go to staff, and its agent's prompts are cancelled. `turn` is
-- the answer that hands over, which may finish. A repeat changes the reason and the time that it
-- names. Unless it comes from the answer that paused, that can no longer take the pause back.
-- With `by_turn` it counts once, and only while that turn is the chat's.
-- Input: chat, reason, ms, default_ms, means, token, turn, by_turn, so_far.
-- Output: 1 if the chat was not paused before, and from any further step. Or a list, for a further
-- step, which only cancels. A repeat cancels too, since an earlier caller may have missed a step.
-- Includes: chat_memory, decisions, inbox, journal, turn_state.

local chat, key = args.chat, K.state(args.chat)
local state = fields(key, 'paused', 'pause_turn', 'answering', 'kept')

local function cancel_the_agents_prompts(verdict)
  local unfinished = cancel_some(chat, '', 'stop', function(_, is_awaited) return is_awaited end)
  start_next_question(chat)
  return unfinished or verdict
end

if args.so_far then return state.paused and cancel_the_agents_prompts(1) or 1 end
local handing_over = args.turn == state.answering and args.turn or nil
if args.by_turn then
  if state.paused then return cancel_the_agents_prompts(0) end
  local is_in_charge = handing_over and not call('HGET', K.turn(args.turn), 'taken_over_at')
  if not is_in_charge or is_terminal(chat) or call('HSETNX', K.turn(args.turn), 'has_paused', 1) == 0 then return 0 end
end

-- A tainted turn's reason may repeat someone who has been erased.
if args.reason and not call('ZSCORE', K.tainted, args.turn or '') then call('HSET', key, 'pause_reason', args.reason) end
if args.ms or not state.paused then
  call('HSET', key, 'pause_ms', int(args.ms or args.default_ms))
  call('ZADD', K.pause_ends, int(now + (args.ms or args.default_ms)), chat)
end
if state.paused then
  if args.turn ~= state.pause_turn then call('HDEL', key, 'pause_turn') end
  return cancel_the_agents_prompts(0)
end

set_fields(key, {paused = int(now), pause_means = args.means, pause_token = args.token, pause_turn = handing_over})
call('ZADD', K.paused, int(now), chat)
keep_chat(chat)
audit('chat.paused', chat, {key = int(now), operation = 'pause_chat', means = args.means, token = args.token, turn = handing_over})

if handing_over then
  call('HSET', key, 'pause_waiting_from', int(1000 * now))
elseif state.answering and take_over(chat, state.answering) then
  -- An outside agent's thread may have the question, which the history has not.
  if state.kept and call('HGET', K.turn(state.answering), 'sent_to_agent') then
    local kept = cjson.decode(state.kept)
    kept.thread = ''
    call('HSET', key, 'kept', cjson.encode(kept))
  end
end
return cancel_the_agents_prompts(1)
