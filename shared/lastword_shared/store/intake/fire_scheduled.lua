-- Makes the turn for one time of a recurring one, and in the same step moves that on to its next
-- time. It has one firing under way at most, so none pile up.
-- Input: schedule, turn, at, cron, time_zone, next_at, is_denied, depth, question_chars, worker.
-- Output: fired, skipped, unreachable, denied, erased, or one of these, which leave it due: waits, stale.
-- Includes: chat_memory, erasure_marks, scheduled, turn_end.

local schedule, turn = args.schedule, args.turn
local t = read_scheduled(schedule)
local chat, is_as_read = t.chat, t.scheduled_for == args.at and t.cron == args.cron and t.time_zone == args.time_zone
if not is_as_read or args.next_at <= now then return 'stale' end
if t.about and person_erased_at(chat, owner_of(t)) >= tonumber(t.accepted_at) then
  delete_turn(chat, schedule)
  return 'erased'
end
if args.is_denied then
  wait_until(chat, schedule, args.next_at)
  return 'denied'
end

local function is_open(firing)
  return call('ZSCORE', K.open(chat), firing) ~= false
end

-- Whether a firing waits for a decision, or goes on after one.
local function is_being_decided(firing)
  for _ = 1, 100 do
    if has_open_prompts(firing) or is_open(firing) then return true end
    firing = call('HGET', K.turn(firing), 'resumed_as')
    if not firing then return false end
  end
  return false
end

-- Of a chat that cannot be reached, the dead letters keep only the latest firings.
local function note_dead(firing)
  if t.latest_dead and call('ZSCORE', K.dead, t.latest_dead) then delete_turn(chat, t.latest_dead) end
  call('HSET', K.turn(schedule), 'latest_dead', firing)
end

-- An answer costs tokens. So while nothing reaches the chat, a question is asked only at the 1st, 2nd,
-- 4th, 8th... of its times.
local function backs_off()
  local newest = call('ZRANGE', K.turns(chat), -1, -1)[1]
  if not (t.latest and newest and call('ZSCORE', K.dead, t.latest) and call('ZSCORE', K.dead, newest)) then
    call('HDEL', K.turn(schedule), 'unreachable_times')
    return false
  end
  local times = call('HINCRBY', K.turn(schedule), 'unreachable_times', 1)
  while times % 2 == 0 do times = times / 2 end
  return times > 1
end

-- A firing that has yet to reach the chat is late, and so stands for this time too.
local is_late = t.latest and is_open(t.latest) and not call('HGET', K.turn(t.latest), 'acked_at')
if is_late or is_known(chat, turn) then
  wait_until(chat, schedule, args.next_at)
  return 'skipped'
end
if t.latest and is_being_decided(t.latest) then return 'waits' end
if not t.draft and (is_paused(chat) or call('LLEN', K.inbox(chat)) >= args.depth) then return 'waits' end
if not t.draft and backs_off() then
  wait_until(chat, schedule, args.next_at)
  return 'unreachable'
end

if t.latest and call('ZSCORE', K.dead, t.latest) then note_dead(t.latest) end
if not t.draft then store_request(chat, turn, request_fields(schedule, 'kind', 'message', 'sender', 'reply_to')) end
set_fields(K.turn(turn), {scheduled_for = args.at, firing_of = schedule, files_from = t.file_sizes and schedule or nil})
start_now(turn, t, args.worker, args.question_chars)
call('HSET', K.turn(schedule), 'latest', turn)
wait_until(chat, schedule, args.next_at)
return 'fired'
