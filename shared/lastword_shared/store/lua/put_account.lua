-- Adds or changes an account. With `replaces`, it does so only while those are its sealed settings.
-- include lib_accounts
local name = args.name
local before = call('GET', K.account(name))
if args.replaces and not (before and cjson.decode(before).sealed == args.replaces) then return 'stale' end
if not before and call('ZCARD', K.accounts) >= args.most then return 'full' end
call('SET', K.account(name), args.record)
call('ZADD', K.accounts, next_revision(), name)
if call('DEL', K.removed(name)) == 1 then
  for _, key in ipairs(keys_of_people(name)) do call('DEL', key) end
end
return before and 'changed' or 'added'
