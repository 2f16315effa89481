-- Stores a token, unless its name is taken. With `among`, only the tokens that reach those accounts
-- count, so that the refusal tells nothing of any other account.
-- Input: digest, record, among, most.
-- Output: added, taken or full.
-- Includes: tokens.

if call('EXISTS', K.token(args.digest)) == 1 then return 'added' end
local token = cjson.decode(args.record)

local function has_namesake(key)
  return call('ZRANGE', key, '[' .. token.name .. ' ', '(' .. token.name .. '!', 'BYLEX', 'LIMIT', 0, 1)[1]
end

if has_namesake(args.among and K.tokens_of(ALL_ACCOUNTS) or K.tokens) then return 'taken' end
for _, account in ipairs(args.among or {}) do
  if has_namesake(K.tokens_of(account)) then return 'taken' end
end
for _, account in ipairs(accounts_of(token)) do
  if call('ZCARD', K.tokens_of(account)) >= args.most then return 'full' end
end
local entry = token.name .. ' ' .. args.digest
call('SET', K.token(args.digest), args.record)
call('ZADD', K.tokens, 0, entry)
for _, account in ipairs(accounts_of(token)) do call('ZADD', K.tokens_of(account), 0, entry) end
return 'added'
