-- Where tokens are listed. An entry is a token's name, a space and its digest.

local ALL_ACCOUNTS = '*'

local function accounts_of(token)
  return type(token.accounts) == 'table' and token.accounts or {ALL_ACCOUNTS}
end

local function key_of_entry(entry)
  return K.token(string.match(entry, '%x+$'))
end

local function revoke(entry)
  local stored = call('GET', key_of_entry(entry))
  if not stored then return end
  for _, account in ipairs(accounts_of(cjson.decode(stored))) do call('ZREM', K.tokens_of(account), entry) end
  call('ZREM', K.tokens, entry)
  call('DEL', key_of_entry(entry))
end
