-- Lists a chat's questions that are neither finished nor stopped, the one being answered first.
-- Input: chat.
-- Output: turn and sender for each.
-- Includes: jobs, requests.

local MOST = 200
local questions = {}
for index = -1, MOST do
  local turn = index < 0 and call('HGET', K.state(args.chat), 'answering')
    or index >= 0 and call('LINDEX', K.inbox(args.chat), index)
  if turn then
    local t, request = fields(K.turn(turn), 'state', 'stop'), request_fields(turn, 'kind', 'sender')
    if is_unfinished(t.state) and not t.stop and request.kind ~= 'new' then
      questions[#questions + 1] = named{turn = turn, sender = request.sender or ''}
    end
  elseif index >= 0 then
    break
  end
end
return questions
