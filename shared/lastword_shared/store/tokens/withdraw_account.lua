-- Takes an account from each of its tokens but the one so named, and revokes those that had no other.
-- Input: account, but.
-- Output: nothing.
-- Includes: tokens.

local function withdraw(entry)
  local token, others = cjson.decode(call('GET', key_of_entry(entry))), {}
  for _, account in ipairs(token.accounts) do
    if account ~= args.account then others[#others + 1] = account end
  end
  if not others[1] then return revoke(entry) end
  token.accounts = others
  call('SET', key_of_entry(entry), cjson.encode(token))
  call('ZREM', K.tokens_of(args.account), entry)
end

for _, entry in ipairs(call('ZRANGE', K.tokens_of(args.account), 0, -1)) do
  if string.match(entry, '%S+') ~= args.but then withdraw(entry) end
end
