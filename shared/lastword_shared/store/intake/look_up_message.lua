-- Reads what decides the fate of a message: whether it is known, when its sender last asked, and
-- their question that it could still join or, if it is an edit, correct.
-- Input: chat, sender, edited, mark, turn.
-- Output: the fields of `MessageLookup`.
-- Includes: chat_memory, erasure_marks, missed, requests, turn_state.

local LOOK_BACK = 50
local chat, seen = args.chat, K.seen(args.chat)
local room = string.match(chat, '^[^:]*:[^:]*')
local state = fields(K.state(chat), 'answering', 'thread_read_until')

local function as_question(turn)
  local t = fields(K.request(turn), 'revision', 'kind', 'message')
  return named{turn = turn, revision = t.revision, kind = t.kind, message = t.message}
end

local function holds_the_message(turn)
  return string.find(call('HGET', K.request(turn), 'marks') or '', args.mark .. '\n', 1, true)
end

local function open_question()
  for back = 1, LOOK_BACK do
    local waiting = call('LINDEX', K.inbox(chat), -back)
    local turn = waiting or state.answering
    if not turn then return false end
    -- A turn that resumes or retries has no request of its own, so nothing can join it.
    local t, revision = request_fields(turn, 'sender', 'kind'), call('HGET', K.request(turn), 'revision')
    local is_meant = t.sender == args.sender and (not args.edited or holds_the_message(turn))
    if is_meant and revision and can_be_amended(turn) then return as_question(turn) end
    if is_meant or not waiting or (t.kind == 'new' and not args.edited) then return false end
  end
  return false
end

local function edited_for_staff()
  for _, turn in ipairs(call('ZRANGE', K.missed(chat), -LOOK_BACK, -1)) do
    local is_meant = holds_the_message(turn) and request_fields(turn, 'sender').sender == args.sender
    if is_meant and waits_for_staff(chat, turn) then return as_question(turn) end
  end
  return false
end

return named{
  is_repeat = is_known(chat, args.turn) or was_deleted(chat, args.mark),
  was_asked = call('ZSCORE', seen, args.mark) ~= false,
  last_asked_at = tonumber(call('ZSCORE', seen, 'asker:' .. args.sender)) or 0,
  is_answering = call('EXISTS', K.open(chat)) == 1,
  thread_read_until = state.thread_read_until or '0',
  question = open_question() or (args.edited and edited_for_staff()) or false,
  has_prompts = call('EXISTS', K.asking(chat), K.asking(room)) > 0,
  erased_at = erased_at(chat, args.sender),
}
