-- Allows or denies a person or a group, or clears their rule. The score is the time, and is
-- negative for a deny. Whoever has a rule has been decided on, and so leaves the refused.
local key, id = K.access(args.account), args.id
if not args.rule then return call('ZREM', key, id) == 1 and 'changed' or 'same' end
local sign, before = args.rule == 'allow' and 1 or -1, tonumber(call('ZSCORE', key, id))
if not before and call('ZCARD', key) >= args.most then return 'full' end
call('ZREM', K.refused(args.account), id)
call('HDEL', K.refusals(args.account), id)
if before and before * sign > 0 then return 'same' end
call('ZADD', key, int(sign * now), id)
return 'changed'
