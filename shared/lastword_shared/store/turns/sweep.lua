-- Looks at a page of the unacked turns and restarts whatever has stalled. It stops early once it
-- has handled many bytes of finals, and says how far it came.
--
-- A repair is a `job` for a question that has none, a `final` that the stream has lost, a
-- `schedule` for a chat that is neither held nor due, or `dead` for a turn whose terminal never
-- came back. An orphan is a lapsed turn that no attempt will take up, which the caller closes.
-- Input: give_up, steady, max_tries, offset, count.
-- Output: next_offset, repairs, orphans.
-- Includes: chat_lease, events, inbox, jobs, paging, turn_end, turn_state.

local repairs, orphans, room = {}, {}, PAGE_BYTES

local function has_entry(chat, id)
  local entry = id and call('XRANGE', K.events(chat), id, id)[1]
  if entry then room = room - weight(entry) + ENTRY_BYTES end
  return entry
end

local function append_again(chat, turn)
  room = room - #append_final(chat, turn)
end

local function has_job(turn)
  return call('ZSCORE', K.jobs, job_id(turn)) and call('EXISTS', K.job(turn)) == 1
end

local function check_finished(turn, t)
  if is_terminal(t.chat) and now - t.finished_at > args.give_up then
    settle(t.chat, turn, 'its terminal did not come back')
    return 'dead'
  elseif not (has_entry(t.chat, t.start_id) or has_entry(t.chat, t.final_id)) then
    -- A stream loses its oldest entries first, so the small start vouches for the large final.
    append_again(t.chat, turn)
    return 'final'
  elseif not is_terminal(t.chat) and not call('ZSCORE', K.due, t.chat) then
    if not lapsed(call('HGET', K.state(t.chat), 'lease_until')) then return end
    -- Appended again, in case its entry was read and acked by hand.
    append_again(t.chat, turn)
    return 'schedule'
  end
end

local function check_queued(turn, t)
  if call('HGET', K.state(t.chat), 'answering') == turn then
    if has_job(turn) then return end
    enqueue(turn)
    return 'job'
  end
  local lost = not call('LPOS', K.inbox(t.chat), turn)
  if lost then call('RPUSH', K.inbox(t.chat), turn) end
  if start_next_question(t.chat) or lost then return 'job' end
end

local function check_running(turn, t)
  if not (args.steady and lapsed(t.lease_until)) then return end
  local may_go_on = not is_stopped_for_good(t) and tonumber(t.tries) < args.max_tries
  if may_go_on and t.resume_ms and not lapsed(t.lease_until + t.resume_ms) then return end
  if t.source ~= 'agent' or not may_go_on then
    orphans[#orphans + 1] = turn
  elseif not has_job(turn) then
    enqueue(turn)
    return 'job'
  end
end

local checks = {finished = check_finished, queued = check_queued, running = check_running}
local page = call('ZRANGE', K.unacked, args.offset, args.offset + args.count - 1)
local seen = 0
for _, turn in ipairs(page) do
  if room <= 0 then break end
  seen = seen + 1
  local t = fields(K.turn(turn), 'chat', 'state', 'source', 'stop', 'tries', 'lease_until',
    'start_id', 'final_id', 'finished_at', 'resume_ms', 'rejoinable', 'losses')
  if not checks[t.state or ''] then
    unlist(t.chat or '', turn, {keeps_settled = true})
  else
    local repair = checks[t.state](turn, t)
    if repair then repairs[#repairs + 1] = named{turn = turn, chat = t.chat, kind = repair} end
  end
end
for _, key in ipairs({K.failed, K.dead}) do drop_until(key, int(now - RETENTION)) end
local is_at_the_end = seen == #page and #page < args.count
return named{next_offset = is_at_the_end and 0 or args.offset + seen, repairs = repairs, orphans = orphans}
