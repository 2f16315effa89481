-- Allows or denies a person or a group, or clears their rule. The score is the time, and is
-- negative for a deny. Whoever has a rule has been decided on, and so leaves the refused.
-- Input: account, scope, id, rule, most.
-- Output: changed, same or full.

local key, id = K.access(args.account), args.scope .. args.id
local sign, before = args.rule == 'allow' and 1 or -1, tonumber(call('ZSCORE', key, id))
if args.rule and not before and call('ZCARD', key) >= args.most then return 'full' end
-- A rule without a scope covers the person and the chat of that id. One with a scope replaces it.
local replaced = id ~= args.id and call('ZREM', key, args.id) or 0
if not args.rule then return call('ZREM', key, id) + replaced > 0 and 'changed' or 'same' end
call('ZREM', K.refused(args.account), args.id)
call('HDEL', K.refusals(args.account), args.id)
if before and before * sign > 0 then return 'same' end
call('ZADD', key, int(sign * now), id)
return 'changed'
