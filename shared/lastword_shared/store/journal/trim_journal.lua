-- Lets go of what the sinks have read, and of what has waited for them past the bound. Entries that
-- were read stay for the retention if a hook may want them again, unless `needs_room`. A sink goes
-- once no role has had it in its settings for `retire_after` ms.
-- Input: needs_room, retire_after.
-- Output: has_more, retired, and overrun with the sinks that have lost entries.
-- Includes: journal, sinks, turn_end.

local TURNS, ENTRIES = 200, 5000
local retired, overrun, has_hooks = {}, {}, false
local oldest_kept = now - longest_stay()
for _, sink in ipairs(call('ZRANGE', K.sinks, 0, -1)) do
  if args.retire_after and now - call('ZSCORE', K.sinks, sink) > args.retire_after then
    retired[#retired + 1] = sink
    redis.pcall('XGROUP', 'DESTROY', K.journal, sink)
    call('DEL', K.sink(sink))
    call('ZREM', K.sinks, sink)
  else
    has_hooks = has_hooks or string.match(sink, '^hook:')
    if (unread_since(sink) or now) < oldest_kept then overrun[#overrun + 1] = sink end
  end
end

local done = math.max(read_until(), oldest_kept)
local released = call('ZRANGEBYSCORE', K.held, 0, '(' .. int(done), 'LIMIT', 0, TURNS)
for _, turn in ipairs(released) do release_turn(turn) end

local has_more = #released == TURNS
if has_sinks() then
  local is_needed = call('EXISTS', K.sinks) == 1
  local before = has_hooks and not args.needs_room and math.min(done, now - RETENTION) or done
  -- Only the approximate form takes a limit. It stops up to one node of 100 entries short of it.
  if call('XTRIM', K.journal, 'MINID', '~', int(before), 'LIMIT', ENTRIES) > ENTRIES - 100 then
    has_more = true
  elseif is_needed then
    call('XTRIM', K.journal, 'MINID', int(before))
  else
    call('DEL', K.journal, K.journal_bound)
  end
end
return named{has_more = has_more, retired = retired, overrun = overrun}
