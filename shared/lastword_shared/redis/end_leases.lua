-- Ends the leases of a worker that has lost its lifeline, among a page of the leased chats.
-- Input: worker, offset, channels.
-- Output: the offset of the next page, or nothing after the last.
-- Includes: chat_lease, lifeline.

local PAGE = 1000
if has_lifeline(args.worker) then return false end
call('HDEL', K.loads, args.worker) -- Nobody should hand chats over to it.

local chats = call('ZRANGEBYSCORE', K.due, int(now + 1), int(now + LEASE), 'LIMIT', args.offset, PAGE)
local offset = args.offset
for _, chat in ipairs(chats) do
  local state = fields(K.state(chat), 'owner', 'call')
  -- The worker may only be cut off. A send that it has begun needs the whole lease to report back,
  -- or the next owner would repeat it.
  if state.owner == args.worker and state.call ~= 'send' then
    call('HSET', K.state(chat), 'lease_until', int(now))
    make_due(chat, now)
  else
    offset = offset + 1
  end
end
return #chats == PAGE and offset
