-- Reads a turn's chat and the token that began it. A turn that resumes, retries or fires for another
-- was begun by the same token as that one.
-- Input: turn.
-- Output: chat and token.

local LONGEST_CHAIN = 10

local turn, token = args.turn, false
for _ = 1, LONGEST_CHAIN do
  local t = fields(K.turn(turn), 'begun_by', 'firing_of', 'retry_of', 'request')
  turn, token = t.firing_of or t.retry_of or t.request, t.begun_by
  if token or not turn then break end
end
return named({chat = call('HGET', K.turn(args.turn), 'chat'), token = token})
