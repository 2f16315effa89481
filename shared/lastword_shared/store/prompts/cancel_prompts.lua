-- Cancels a person's own open prompts in a chat, and those that their questions wait for, whoever
-- is to decide them.
-- Input: chat, person, update, so_far.
-- Output: 1 if there were any, or if this update was handled before. Or a list, for a further step.
-- Includes: chat_memory, decisions.

local chat, person = args.chat, args.person
if args.update and call('ZSCORE', K.seen(chat), args.update) then return 1 end
local unfinished, cancelled = cancel_some(chat, person, 'stop', function(owner, is_awaited, asker)
  return owner == person or (is_awaited and asker == person)
end)
if unfinished then return unfinished end
if cancelled == 0 then return 0 end
if args.update then
  first_sight(chat, args.update)
  expire_if_settled(chat)
end
return 1
