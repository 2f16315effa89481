-- Reads a turn and, at the same instant, all that it could be waiting for. Writes nothing.
-- Input: turn.
-- Output: what `TurnSnapshot` is made of, or false.
-- Includes: jobs, requests.

local turn = args.turn
local chat = call('HGET', K.turn(turn), 'chat')
if not chat then return false end
local room = string.match(chat, '^[^:]+:[^:]+')

local started = {}
for _, other in ipairs(call('ZRANGE', K.open(chat), 0, 99)) do
  local start_id = call('HGET', K.turn(other), 'start_id')
  if start_id then started[#started + 1] = named{turn = other, start_id = start_id} end
end

return named{
  now = now,
  turn = call('HGETALL', K.turn(turn)),
  request = call('HGETALL', K.request(request_of(turn))),
  chat = call('HGETALL', K.state(chat)),
  started = started,
  room_parked_for = call('PTTL', K.parked(room)),
  account_parked_for = call('PTTL', K.parked(string.match(chat, '^[^:]+'))),
  has_job = call('ZSCORE', K.jobs, job_id(turn)) ~= false,
  is_due = call('ZSCORE', K.due, chat) ~= false,
}
