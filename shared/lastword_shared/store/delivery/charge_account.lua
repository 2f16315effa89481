-- Charges the budgets that an account's chats share, for calls of chats in other shards.
-- Input: account, calls.
-- Output: for each call its verdict and wait, as permit_call.lua gives them.
-- Includes: budgets.

local parked, verdicts = call('PTTL', K.parked(args.account)), {}
for index, each in ipairs(args.calls) do
  if parked > 0 then
    verdicts[index] = named{verdict = 'parked', wait = parked}
  else
    local wait = charge(each.chat, each.priority, each.awaited, each.budgets)
    verdicts[index] = named{verdict = wait and 'short' or 'granted', wait = wait or 0}
  end
end
return verdicts
