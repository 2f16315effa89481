-- Reads some of a day's rows, each with its cost and the name of its person.
-- Input: start, count, day.
-- Output: row, cost and name for each.
-- Includes: usage.

local page = {}
for i, row in ipairs(call('ZRANGE', rows, int(args.start), int(args.start + args.count - 1))) do
  local found = call('HMGET', ledger, row, name_field(string.match(row, '^(%S*) (.*)')))
  page[i] = named{row = row, cost = found[1] or '', name = found[2] or ''}
end
return page
