-- Marks one turn as stopped, for good: the one named, or else the one that the agent is on, or else
-- the chat's oldest unfinished one. A repeated update stops nothing more.
-- Input: chat, turn, update.
-- Output: stopped, idle or repeat.
-- Includes: chat_memory, jobs, requests.

local chat = args.chat
local candidates = args.turn and {args.turn} or call('ZRANGE', K.open(chat), 0, -1)
local answering = call('HGET', K.state(chat), 'answering')
if answering and not args.turn then table.insert(candidates, 1, answering) end
if args.update and not first_sight(chat, args.update) then return 'repeat' end
for _, turn in ipairs(candidates) do
  local t = fields(K.turn(turn), 'state', 'stop')
  if is_unfinished(t.state) and (args.turn or not (t.stop or request_fields(turn, 'kind').kind == 'new')) then
    stop_turn(turn)
    return 'stopped'
  end
end
-- Only the note of this update needs an end. What else the chat keeps is left as it is.
local is_settled = call('EXISTS', K.open(chat), K.asking(chat)) == 0
if args.update and is_settled and call('PTTL', K.seen(chat)) < RETENTION then
  call('PEXPIRE', K.seen(chat), RETENTION)
end
return 'idle'
