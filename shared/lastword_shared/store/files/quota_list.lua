-- Lists a page of an account's counted files.
-- Input: which, person, start, count, account.
-- Output: a row for each.
-- Includes: quota.

local key, low, high = owners, '-inf', '+inf'
if args.which == 'person' then
  low, high = owner_score(args.person), owner_score(args.person)
elseif args.which ~= 'all' then
  key, high = ends, args.which == 'due' and int(now) or high
end

local rows = {}
for _, id in ipairs(call('ZRANGEBYSCORE', key, low, high, 'LIMIT', args.start, args.count)) do
  table.insert(rows, as_row(id, read_counted(id)))
end
return rows
