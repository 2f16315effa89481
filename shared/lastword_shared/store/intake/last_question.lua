-- Finds the latest question of a sender since the chat's last new conversation. A turn that only
-- resumes another, or that was answered as a remark within another, is no question of its own.
-- Input: chat, sender.
-- Output: the turn, or false.
-- Includes: requests.

local LOOK_BACK = 500
local turns = call('ZRANGE', K.turns(args.chat), -LOOK_BACK, -1)
for place = #turns, 1, -1 do
  local turn = turns[place]
  local t, request = fields(K.turn(turn), 'source', 'resumes', 'answered_in'), request_fields(turn, 'kind', 'sender')
  if request.kind == 'new' then break end
  local is_theirs = request.kind == 'question' and t.source == 'agent' and request.sender == args.sender
  if is_theirs and not (t.resumes or t.answered_in) then return turn end
end
return false
