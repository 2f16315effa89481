-- Stores the digest of a pass with its time of issue, and returns that time and when it expires.
-- Those that would expire first make room.
-- Input: chat, lifetime, person, most, digest.
-- Output: issued_at and expires_at.
-- Includes: erasure_marks, person_index.

local key, expires_at = K.passes(args.chat), int(now + args.lifetime)
local issued_at = int(math.max(now, erased_at(args.chat, args.person) + 1))
call('ZREMRANGEBYSCORE', key, 0, int(now))
for _, old in ipairs(call('ZRANGE', key, 0, -args.most)) do call('ZREM', key, old) end
call('ZADD', key, expires_at, args.digest .. '.' .. issued_at)
call('PEXPIRE', key, int(tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) - now))
note_asker(args.chat, args.person, true)
return named{issued_at = issued_at, expires_at = expires_at}
