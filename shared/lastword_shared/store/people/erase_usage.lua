-- Moves a row's cost to its account's row that has neither a chat nor a person.
-- Input: chat, person, day.
-- Output: 1 if there was such a row.
-- Includes: usage.

local row, account = args.chat .. ' ' .. args.person, account_of(args.chat)
local stored = call('HGET', ledger, row)
if not stored then return 0 end
local cost = read_cost(stored)
add_to_row(account .. ': ', cost)
call('HDEL', ledger, row)
call('ZREM', rows, row)
if not add(account .. ' ' .. args.person, cost, -1) then
  call('HDEL', ledger, name_field(args.chat, args.person))
end
return 1
