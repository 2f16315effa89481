-- Notes that an account, a chat, or an account and a person joined by a tab, are erased as of now.
-- Input: lifetime, name.
-- Output: none.
-- Includes: erasure_marks, paging.

local lifetime = math.max(RETENTION, args.lifetime)
drop_until(K.erasures, int(now - lifetime))
call('ZADD', K.erasures, int(now), fingerprint(args.name))
call('PEXPIRE', K.erasures, int(lifetime))
