-- Removes an account, and leaves delivery a copy that expires.
-- Input: name, identity, drain.
-- Output: 0 if there is none.
-- Includes: accounts.

local name = args.name
local record = call('GET', K.account(name))
if not record then return 0 end
call('DEL', K.account(name))
call('ZREM', K.accounts, name)
call('SET', K.identity(name), args.identity)
call('SET', K.removed(name), record, 'PX', int(args.drain))
for _, key in ipairs(keys_of_people(name)) do call('PEXPIRE', key, int(args.drain)) end
next_revision()
return 1
