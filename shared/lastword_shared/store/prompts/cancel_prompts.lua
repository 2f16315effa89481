-- Cancels a person's own open prompts in a chat, and those that their questions wait for, whoever
-- is to decide them.
-- Input: chat, person, update.
-- Output: 1 if there were any, or if this update was handled before.
-- Includes: chat_memory, decisions.

local chat, person = args.chat, args.person
if args.update and call('ZSCORE', K.seen(chat), args.update) then return 1 end
local cancelled = cancel_some(chat, person, 'stop', function(owner, is_awaited, asker)
  return owner == person or (is_awaited and asker == person)
end)
if cancelled == 0 then return 0 end
if args.update then
  first_sight(chat, args.update)
  expire_if_settled(chat)
end
return 1
