-- Lists a chat's questions that are neither finished nor stopped, the one being answered first.
-- Input: chat.
-- Output: turn, sender and is_stalled for each.
-- Includes: jobs, requests.

local MOST, SLOW = 200, 10000
local questions = {}
for index = -1, MOST do
  local turn = index < 0 and call('HGET', K.state(args.chat), 'answering')
    or index >= 0 and call('LINDEX', K.inbox(args.chat), index)
  if turn then
    local t = fields(K.turn(turn), 'state', 'stop', 'accepted_at', 'lease_until')
    local request = request_fields(turn, 'kind', 'sender')
    if is_unfinished(t.state) and not t.stop and request.kind ~= 'new' then
      local is_stalled = index < 0 and now - t.accepted_at > SLOW and lapsed(t.lease_until)
      questions[#questions + 1] = named{turn = turn, sender = request.sender or '', is_stalled = is_stalled}
    end
  elseif index >= 0 then
    break
  end
end
return questions
