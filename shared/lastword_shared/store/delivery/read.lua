-- Reads a page of a chat's entries for its owner: any that are pending after the id
-- `pending_after`, and then new ones. It also tells whether the page is full, so that more may
-- follow. The one consumer name is shared by every owner in turn, so nothing needs to be claimed.
-- Input: chat, token, pending_after, listen.
-- Output: entries and is_full. It is false if the chat has another owner.
-- Includes: chat_lease, chat_memory, paging.

local chat, events = args.chat, K.events(args.chat)
if not owns(chat, args.token) then return false end

-- An entry's size is unknown until it is read, and a backlog may be one large final after another.
-- Only an owner that keeps up with a chat's one turn can safely take several entries at a time.
local count = (args.pending_after or call('ZCARD', K.open(chat)) ~= 1) and 1 or 16

local function read(from)
  local words = {'XREADGROUP', 'GROUP', 'delivery', 'owner', 'COUNT', count, 'STREAMS', events, from}
  local reply = redis.pcall(unpack(words))
  if type(reply) == 'table' and reply.err then
    call('XGROUP', 'CREATE', events, 'delivery', 0, 'MKSTREAM')
    expire_if_settled(chat)
    reply = call(unpack(words))
  end
  return reply and reply[1] and reply[1][2] or {}
end

local page, room, from = {}, PAGE_BYTES, args.pending_after or '>'
while room > 0 do
  local entries = read(from)
  for _, entry in ipairs(entries) do
    page[#page + 1] = entry
    room = room - weight(entry)
  end
  if from ~= '>' then
    from = entries[1] and entries[1][1] or '>'
  elseif #entries < count then
    break
  end
end
if args.listen then call('HSET', K.state(chat), 'listening', 1) end
return named{entries = page, is_full = room <= 0}
