-- Reads one prompt of a turn, with where and by whom it was asked.
-- Input: place, turn.
-- Output: prompt, decision, chat, asked_at, resumed_as, asker and agent.
-- Includes: requests.

local prompt, decision = 'prompt:' .. args.place, 'decision:' .. args.place
local t = fields(K.turn(args.turn), prompt, decision, 'chat', 'finished_at', 'resumed_as', 'resume_as')
local request = request_fields(args.turn, 'sender', 'agent')
return named{
  prompt = t[prompt], decision = t[decision], chat = t.chat, asked_at = t.finished_at,
  resumed_as = t.resumed_as or '', asker = request.sender or '', agent = t.resume_as and (request.agent or ''),
}
