-- Who delivers a chat, and when it is due.
-- Includes: bells.

-- A terminal delivers its own chat, so the fleet is never asked to.
local function is_terminal(chat)
  return string.sub(chat, 1, 9) == 'terminal:'
end

-- Makes a chat due for delivery at a time.
local function make_due(chat, at)
  if not is_terminal(chat) then call('ZADD', K.due, int(at), chat) end
end

-- Whether this token holds the chat's lease.
local function owns(chat, token)
  return call('HGET', K.state(chat), 'token') == token
end

-- Gives a chat to a worker. It is due again when the lease ends.
local function lease(chat, worker, token)
  call('HSET', K.state(chat), 'owner', worker, 'token', token, 'lease_until', int(now + LEASE))
  make_due(chat, now + LEASE)
end

-- Tells delivery that a chat has news. It neither steals a lease nor cuts a wait short. An owner
-- hears of mere text only if it asked to, and once: while it streams it reads at its own pace.
local function wake(chat, urgent)
  local state = call('HMGET', K.state(chat), 'owner', 'lease_until', 'listening', 'not_before')
  local owner, lease_until, listening, not_before = unpack(state)
  if listening and owner then call('HDEL', K.state(chat), 'listening') end
  if owner and (urgent or listening) then ring(K.bell(owner), chat) end
  if lapsed(lease_until) and not is_terminal(chat) then
    local at = math.max(now, tonumber(not_before) or 0)
    if call('ZADD', K.due, 'NX', int(at), chat) == 1 then ring_doorbell('delivery') end
  end
end
