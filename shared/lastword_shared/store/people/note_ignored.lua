-- Lists why a message became no question, and drops what has expired or is past the bound.
-- Input: chat, person, age, entry, is_talk, most.
-- Output: none.
-- Includes: erasure_marks.

if is_erased_since(args.chat, args.person, args.age) then return end
local account = string.match(args.chat, '^[^:]*')
local key = args.is_talk and K.unaddressed(account) or K.ignored(account)
call('ZADD', key, int(now), args.entry)
call('ZREMRANGEBYSCORE', key, 0, int(now - RETENTION))
for _, surplus in ipairs(call('ZRANGE', key, 0, int(-args.most - 1))) do call('ZREM', key, surplus) end
call('PEXPIRE', key, RETENTION)
