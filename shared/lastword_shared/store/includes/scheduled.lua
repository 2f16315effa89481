-- How a turn waits for its time, and what becomes of it then. One that recurs stays `scheduled`, and
-- each of its firings is a turn of its own. Beside those of model/turn.py, it has these fields:
--   draft, draft_status  the final that it is to get, and that final's status
--   preview, remember    the start of its text, and whether the next question will quote it
--   setting              the entry of `schedules` that it is
--   latest, latest_dead  its latest firing, and the latest before that which became a dead letter
--   file_sizes           its files' bytes, for the quota
--   unreachable_times    how many of its times have come since its chat was last reached
--   files_from           on a firing, the turn that holds its files
-- Includes: erasure_marks, finish, inbox, missed, person_index, requests, sent_turns, talk, turn_state.

-- Lists a scheduled turn under its next time. A chat's turns for one time keep their order.
local function wait_until(chat, turn, at)
  call('HSET', K.turn(turn), 'scheduled_for', int(at))
  call('ZREM', K.upcoming(chat), turn)
  local place = math.max(at, now)
  while call('ZCOUNT', K.upcoming(chat), int(place), int(place)) > 0 do place = place + 1 end
  call('ZADD', K.upcoming(chat), int(place), turn)
  call('ZADD', K.scheduled, int(place), turn)
end

-- Makes a scheduled turn of `given`, which has its fields, its request, its time and its owner.
local function schedule(chat, turn, given, draft)
  move(turn, 'schedule')
  call('HSET', K.turn(turn), 'chat', chat, 'accepted_at', int(now))
  set_fields(K.turn(turn), given.fields)
  if next(given.request) then store_request(chat, turn, given.request) end
  if draft then call('HSET', K.turn(turn), 'draft', draft) end
  note_about(chat, turn, given.about)
  note_mentioned(chat, given.fields.mentions)
  wait_until(chat, turn, given.at)
end

local function read_scheduled(turn)
  return fields(K.turn(turn), 'state', 'chat', 'accepted_at', 'scheduled_for', 'about', 'draft', 'draft_status',
    'preview', 'remember', 'author', 'mentions', 'cron', 'time_zone', 'file_sizes', 'latest', 'latest_dead')
end

local function owner_of(t)
  return t.about and string.match(t.about, ':(.+)')
end

-- Asks or delivers, as `turn`, what was read of a scheduled one. Returns how many bytes it handled.
local function start_now(turn, t, worker, question_chars)
  local chat = t.chat
  create_turn(chat, turn, t.draft and 'outside' or 'agent')
  note_about(chat, turn, t.about)
  if not t.draft then
    attach_program_turns(chat, turn)
    queue_question(chat, turn)
    return quote_talk(chat, turn, question_chars)
  end
  set_fields(K.turn(turn), {mentions = t.mentions or nil})
  note_mentioned(chat, t.mentions)
  local is_remembered = t.remember and may_be_quoted(chat, t.about)
  if t.author then
    note_staff(chat, turn, t.author, is_remembered)
    if t.about then call('HSET', K.turn(turn), 'people', fingerprint(owner_of(t))) end
  elseif is_remembered then
    note_sent(chat, turn)
  end
  start_attempt(chat, turn, worker)
  finish(chat, turn, {final = t.draft, status = t.draft_status, has_text = t.preview ~= ''})
  return #t.draft
end
