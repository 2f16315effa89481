-- Lists why an account's latest messages became no question.
-- Input: account.
-- Output: entry and at for each.

local found = {}
for _, key in ipairs({K.ignored(args.account), K.unaddressed(args.account)}) do
  local rows = call('ZRANGEBYSCORE', key, int(now - RETENTION), '+inf', 'WITHSCORES')
  for i = 1, #rows, 2 do found[#found + 1] = named{entry = rows[i], at = tonumber(rows[i + 1])} end
end
return found
