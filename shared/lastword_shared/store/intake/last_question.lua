-- Finds the latest question of a sender since the chat's last new conversation. A turn that only
-- resumes another, or that was answered as a remark within another, is no question of its own.
-- Input: chat, sender.
-- Output: the turn, or false.
-- Includes: requests.

local LOOK_BACK = 500
local latest, asked_at, forgotten_at = false, 0, 0
for _, turn in ipairs(call('ZRANGE', K.turns(args.chat), -LOOK_BACK, -1)) do
  local t, request = fields(K.turn(turn), 'source', 'accepted_at', 'resumes', 'answered_in'), request_fields(turn, 'kind', 'sender')
  local at = tonumber(t.accepted_at) or 0
  if request.kind == 'new' then
    forgotten_at = math.max(forgotten_at, at)
  elseif request.kind == 'question' and t.source == 'agent' and request.sender == args.sender then
    if at >= asked_at and not (t.resumes or t.answered_in) then latest, asked_at = turn, at end
  end
end
return asked_at > forgotten_at and latest
