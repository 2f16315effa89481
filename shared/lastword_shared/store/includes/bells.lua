-- Wakes workers that block on a list.

-- Wakes whoever blocks on a bell. A shard's bells may hang in another shard, so the caller rings
-- those. See bells.py.
local function ring(bell, message)
  if SHARD then return table.insert(RINGS, {string.sub(bell, #PREFIX + 1), tostring(message)}) end
  call('RPUSH', bell, message)
  call('PEXPIRE', bell, '10000')
end

-- Wakes an idle worker of a role.
local function ring_doorbell(role)
  if SHARD or call('LLEN', K.doorbell(role)) < 8 then ring(K.doorbell(role), SHARD or 1) end
end
