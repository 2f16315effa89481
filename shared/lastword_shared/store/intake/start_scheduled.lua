-- Turns some of the scheduled turns whose time has come into ordinary ones. They were accepted long
-- ago, so the limits on what waits in a chat do not refuse them now. One that recurs is left to the
-- caller, who can tell its next time, and is due again shortly unless that fires it. So is a question
-- for a paused chat.
-- Input: worker, count, question_chars.
-- Output: now, how many it has looked at as seen, and those that recur as recurring.
-- Includes: chat_memory, paging, scheduled.

local seen, recurring, room = 0, {}, PAGE_BYTES
for _, turn in ipairs(call('ZRANGEBYSCORE', K.scheduled, 0, int(now), 'LIMIT', 0, args.count)) do
  local t = read_scheduled(turn)
  call('ZREM', K.scheduled, turn)
  if t.cron then
    call('ZADD', K.scheduled, int(now + LEASE + seen), turn)
    recurring[#recurring + 1] = named{
      turn = turn, chat = t.chat, at = t.scheduled_for, cron = t.cron, time_zone = t.time_zone,
      owner = owner_of(t), is_message = t.draft and 1, file_sizes = t.file_sizes,
    }
    room = room - #(t.draft or '')
  elseif t.state == 'scheduled' and not t.draft and is_paused(t.chat) then
    call('ZADD', K.scheduled, int(now + LEASE + seen), turn)
  elseif t.state == 'scheduled' then
    call('ZREM', K.upcoming(t.chat), turn)
    call('HDEL', K.turn(turn), 'draft', 'draft_status', 'preview', 'remember')
    room = room - start_now(turn, t, args.worker, args.question_chars)
  end
  seen = seen + 1
  if room <= 0 then break end
end
return named{now = now, seen = seen, recurring = recurring}
