-- Reads what decides the fate of a message: whether it is known, when its sender last asked, and
-- their question that it could still join or, if it is an edit, correct.
local LOOK_BACK = 50
local chat, seen = args.chat, K.seen(args.chat)
local room = string.match(chat, '^[^:]*:[^:]*')
local state = fields(K.state(chat), 'answering', 'thread_read_until')

local function open_question()
  for back = 1, LOOK_BACK do
    local waiting = call('LINDEX', K.inbox(chat), -back)
    local turn = waiting or state.answering
    if not turn then return {} end
    local t = fields(K.turn(turn), 'sender', 'kind', 'marks', 'revision')
    local is_meant = t.sender == args.sender and
      (not args.edited or string.find(t.marks or '', args.mark .. '\n', 1, true))
    if is_meant and t.revision and can_be_amended(turn) then
      return {turn, t.revision, t.kind, unpack(call('HMGET', K.turn(turn), 'message', 'question'))}
    end
    if is_meant or not waiting or (t.kind == 'new' and not args.edited) then return {} end
  end
  return {}
end

return {
  (call('EXISTS', K.turn(args.turn)) == 1 or call('ZSCORE', seen, args.turn)) and 1 or 0,
  call('ZSCORE', seen, args.mark) and 1 or 0,
  int(tonumber(call('ZSCORE', seen, 'asker:' .. args.sender)) or 0),
  call('EXISTS', K.open(chat)),
  state.thread_read_until or '0',
  open_question(),
  call('EXISTS', K.asking(chat)) + call('EXISTS', K.asking(room)),
  int(erased_at(chat, args.sender)),
}
