-- Turns some of the scheduled turns whose time has come into ordinary ones, and says how many. They
-- were accepted long ago, so the limits on what waits in a chat do not refuse them now.
-- Input: worker, count.
-- Output: how many it started.
-- Includes: finish, jobs, paging, sent_turns, turn_state.

local function ask(chat, turn)
  create_turn(chat, turn, 'agent')
  attach_program_turns(chat, turn)
  queue_question(chat, turn)
end

local function deliver(chat, turn, t)
  create_turn(chat, turn, 'outside')
  if t.remember then note_sent(chat, turn) end
  start_attempt(chat, turn, args.worker)
  finish(chat, turn, {final = t.draft, status = t.draft_status, has_text = t.preview ~= ''})
end

local started, room = 0, PAGE_BYTES
for _, turn in ipairs(call('ZRANGEBYSCORE', K.scheduled, 0, int(now), 'LIMIT', 0, args.count)) do
  local t = fields(K.turn(turn), 'state', 'chat', 'draft', 'draft_status', 'preview', 'remember')
  call('ZREM', K.scheduled, turn)
  if t.state == 'scheduled' then
    call('ZREM', K.upcoming(t.chat), turn)
    call('HDEL', K.turn(turn), 'draft', 'draft_status', 'preview', 'remember')
    if t.draft then deliver(t.chat, turn, t) else ask(t.chat, turn) end
  end
  started, room = started + 1, room - #(t.draft or '')
  if room <= 0 then break end
end
return started
