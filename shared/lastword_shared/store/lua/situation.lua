-- Reads a turn and, at the same instant, all that it could be waiting for. Writes nothing.
local turn = args.turn
local chat = call('HGET', K.turn(turn), 'chat')
if not chat then return false end
local room = string.match(chat, '^[^:]+:[^:]+')

local started = {}
for _, other in ipairs(call('ZRANGE', K.open(chat), 0, 99)) do
  local start_id = call('HGET', K.turn(other), 'start_id')
  if start_id then started[#started + 1] = {other, start_id} end
end

return {
  now,
  call('HGETALL', K.turn(turn)),
  call('HGETALL', K.state(chat)),
  started,
  call('PTTL', K.parked(room)),
  call('PTTL', K.parked(string.match(chat, '^[^:]+'))),
  call('ZSCORE', K.jobs, job_id(turn)) and 1 or 0,
  call('ZSCORE', K.due, chat) and 1 or 0,
  call('ZRANGEBYSCORE', K.workers, int(now), '+inf'),
}
