-- Leases one chat by name, if nobody holds it.
-- Input: chat, token, worker.
-- Output: the time, or 0.
-- Includes: chat_lease, chat_memory.

local state = fields(K.state(args.chat), 'token', 'lease_until')
if state.token ~= args.token and not lapsed(state.lease_until) then return 0 end
lease(args.chat, args.worker, args.token)
expire_if_settled(args.chat)
return now
