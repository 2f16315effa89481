-- Counts the fleet's work by stage, and finds the oldest of it.
-- Input: none.
-- Output: counts, turn_age, final_age, oldest_final.

local function oldest(key)
  local first = call('ZRANGE', key, 0, 0, 'WITHSCORES')
  return first[1] or false, now - (tonumber(first[2]) or now)
end

-- The age of the oldest unacked turn, apart from long jobs that are at work and what waits for them.
local function oldest_turn()
  local LONG, MOST = 15 * 60000, 500
  for place = 0, MOST do
    local turn, accepted_at = unpack(call('ZRANGE', K.unacked, place, place, 'WITHSCORES'))
    local age = now - (tonumber(accepted_at) or now)
    if age < LONG or place == MOST then return age end
    local t = fields(K.turn(turn), 'chat', 'state')
    local job = t.state == 'queued' and call('HGET', K.state(t.chat), 'answering') or turn
    if lapsed(call('HGET', K.turn(job), 'lease_until')) then return age end
  end
end

local turn_age = oldest_turn()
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
