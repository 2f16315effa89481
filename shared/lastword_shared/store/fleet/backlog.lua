-- Counts the fleet's work by stage, and finds the oldest of it.
-- Input: none.
-- Output: counts, turn_age, final_age, oldest_final.

local function oldest(key)
  local first = call('ZRANGE', key, 0, 0, 'WITHSCORES')
  return first[1] or false, now - (tonumber(first[2]) or now)
end

local _, turn_age = oldest(K.unacked)
local final, final_age = oldest(K.finals)
return named{
  counts = named{
    unacked = call('ZCARD', K.unacked),
    jobs = call('ZCARD', K.jobs),
    jobs_waiting = call('ZCOUNT', K.jobs, 0, int(now)),
    waiting_for_model = call('ZCOUNT', K.waiting, int(now - LEASE), '+inf'),
    chats = call('ZCARD', K.due),
    chats_waiting = call('ZCOUNT', K.due, 0, int(now)),
    finals = call('ZCARD', K.finals),
    failed = call('ZCOUNT', K.failed, int(now - RETENTION), '+inf'),
    dead = call('ZCARD', K.dead),
  },
  turn_age = turn_age, final_age = final_age, oldest_final = final,
}
