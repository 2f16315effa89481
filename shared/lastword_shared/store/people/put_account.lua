-- Adds or changes an account. With `replaces`, it does so only while those are its sealed settings,
-- which are empty for an account that does not exist.
-- With `identity`, it refuses a name that another bot has taken since the caller looked.
-- Input: name, replaces, most, identity, record.
-- Output: added, changed, stale, full or taken.
-- Includes: accounts.

local name = args.name
local before = call('GET', K.account(name))
if args.replaces and args.replaces ~= (before and cjson.decode(before).sealed or '') then
  return before == args.record and 'changed' or 'stale'
end
if not before and call('ZCARD', K.accounts) >= args.most then return 'full' end
local holder = before and args.identity and call('GET', K.identity(name))
if holder then
  local old, new = cjson.decode(holder), cjson.decode(args.identity)
  local is_other = old.platform ~= new.platform or (old.bot ~= '' and old.bot ~= new.bot)
  if is_other and not old.is_kept then return 'taken' end
end
call('SET', K.account(name), args.record)
if args.identity then call('SET', K.identity(name), args.identity) end
call('ZADD', K.accounts, next_revision(), name)
call('DEL', K.removed(name))
call('PERSIST', K.access(name)) -- An account that is kept after its removal still has its rules.
return before and 'changed' or 'added'
