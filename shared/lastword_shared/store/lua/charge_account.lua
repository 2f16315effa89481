-- Charges the budgets that an account's chats share, for calls of chats in other shards. Answers for
-- each call as permit_call.lua does.
-- include lib_budget
local parked, verdicts = call('PTTL', K.parked(args.account)), {}
for index, asked in ipairs(args.calls) do
  if parked > 0 then
    verdicts[index] = {'parked', parked}
  else
    local wait = charge(asked.chat, asked.priority, asked.awaited, asked.budgets)
    verdicts[index] = {wait and 'short' or 'granted', wait or 0}
  end
end
return verdicts
