-- Stores who may ask on an account from now on. It matters only to questions that already wait.
-- Input: account, users.
-- Output: none.

local key = K.users(args.account)
call('HSET', key, 'users', args.users, 'since', int(now))
call('PEXPIRE', key, RETENTION)
