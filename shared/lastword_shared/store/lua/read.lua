-- Reads a chat's new entries for its owner, after all that are pending if it asks for those.
-- The one consumer name is shared by every owner in turn, so nothing needs to be claimed.
local chat, events = args.chat, K.events(args.chat)
if not owns(chat, args.token) then return false end

local function read(from)
  local reply = redis.pcall('XREADGROUP', 'GROUP', 'delivery', 'owner', 'STREAMS', events, from)
  if type(reply) == 'table' and reply.err then
    call('XGROUP', 'CREATE', events, 'delivery', 0, 'MKSTREAM')
    expire_if_settled(chat)
    reply = call('XREADGROUP', 'GROUP', 'delivery', 'owner', 'STREAMS', events, from)
  end
  return reply and reply[1] and reply[1][2] or {}
end

if args.listen then call('HSET', K.state(chat), 'listening', 1) end
return {args.pending and read(0) or {}, read('>')}
