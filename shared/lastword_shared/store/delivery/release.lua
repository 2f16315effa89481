-- Gives a chat up. With a `wait` it is due again after that long. Without one it is idle, and is
-- due only if it has entries that nobody has read.
-- Input: chat, token, wait.
-- Output: 1. It is false if the chat has another owner.
-- Includes: chat_lease, chat_memory.

local chat = args.chat
if not owns(chat, args.token) then return false end
call('HDEL', K.state(chat), 'owner', 'token', 'lease_until', 'listening', 'not_before')
call('ZREM', K.due, chat)

local function has_unread()
  -- What this reads becomes pending, which is where the next owner starts.
  local reply = redis.pcall('XREADGROUP', 'GROUP', 'delivery', 'owner', 'COUNT', 1, 'STREAMS', K.events(chat), '>')
  if type(reply) ~= 'table' then return false end
  return reply[1] ~= nil or (reply.err ~= nil and call('EXISTS', K.events(chat)) == 1)
end

if args.wait then call('HSET', K.state(chat), 'not_before', int(now + args.wait)) end
if args.wait or has_unread() then wake(chat) end
expire_if_settled(chat)
return 1
