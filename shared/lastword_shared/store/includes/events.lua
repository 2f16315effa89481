-- A chat's stream of events.
-- Includes: chat_lease.

-- Appends an event to a chat's stream, and returns its id.
local function add_event(chat, turn, attempt, seq, kind, ...)
  return call('XADD', K.events(chat), '*', 'v', '1', 'turn', turn,
    'attempt', int(attempt), 'seq', int(seq), 'type', kind, ...)
end

-- Appends a turn's final to the stream, and returns it. It is read from the turn unless it is given.
local function append_final(chat, turn, final, ...)
  local key = K.turn(turn)
  final = final or call('HGET', key, 'final')
  local attempt = call('HGET', key, 'attempt')
  local seq = call('HINCRBY', key, 'seq', 1)
  call('HSET', key, 'final_id', add_event(chat, turn, attempt, seq, 'final', 'final', final, ...))
  wake(chat, true)
  return final
end

-- Removes some of a chat's entries from before a time, and tells whether more may be left. On behalf
-- of a turn that appended so many, it removes more than that, so that the trimming keeps up.
local function trim_events(chat, before, appended)
  local limit = 300 + 2 * (tonumber(appended) or 0)
  -- Only the approximate form takes a limit. It stops up to one node of 100 entries short of it.
  if call('XTRIM', K.events(chat), 'MINID', '~', int(before), 'LIMIT', limit) > limit - 100 then return true end
  call('XTRIM', K.events(chat), 'MINID', int(before))
  return false
end
