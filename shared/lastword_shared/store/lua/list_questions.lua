-- Lists a chat's questions that are neither finished nor stopped, the one being answered first.
-- Each has its sender, and whether it is that one and has called a tool or taken long.
local MOST, SLOW = 200, 10000
local questions = {}
for index = -1, MOST do
  local turn = index < 0 and call('HGET', K.state(args.chat), 'answering')
    or index >= 0 and call('LINDEX', K.inbox(args.chat), index)
  if turn then
    local t = fields(K.turn(turn), 'state', 'stop', 'kind', 'sender', 'accepted_at')
    if unfinished(t.state) and not t.stop and t.kind ~= 'new' then
      local is_slow = index < 0 and
        (now - t.accepted_at > SLOW or call('HGET', K.turn(turn), 'checkpoint'))
      questions[#questions + 1] = {turn, t.sender or '', is_slow and 1 or 0}
    end
  elseif index >= 0 then
    break
  end
end
return questions
