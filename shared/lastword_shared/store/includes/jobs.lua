-- A turn's job in arq's queue.
-- Includes: bells.

local function job_id(turn)
  return PREFIX .. ':' .. turn
end

-- Writes an arq job, as arq's own `enqueue_job` would with a JSON serializer.
local function write_job(turn, at)
  local job = '{"t":null,"f":"answer","a":["%s"],"k":{},"et":%s}'
  call('SET', K.job(turn), string.format(job, turn, int(now)))
  call('ZADD', K.jobs, int(at), job_id(turn))
end

-- Queues a turn's job, for now or for the end of its hold.
local function enqueue(turn)
  write_job(turn, math.max(now, tonumber(call('HGET', K.turn(turn), 'hold_until')) or 0))
  ring_doorbell('agent')
end

-- Removes a turn's job.
local function dequeue(turn)
  call('ZREM', K.jobs, job_id(turn))
  call('ZREM', K.waiting, turn)
  call('DEL', K.job(turn), K.job_tries(turn))
end

-- Tells a turn to stop. One that waits for a model has no attempt to hear that, so it gets one.
local function stop_turn(turn)
  call('HSETNX', K.turn(turn), 'stop', int(now))
  if call('ZSCORE', K.waiting, turn) and not call('HGET', K.turn(turn), 'lease_until') then enqueue(turn) end
end

local function is_unfinished(state)
  return state == 'queued' or state == 'running'
end

local function turns_in_inbox(chat)
  local turns = {}
  for index = 1, math.min(call('LLEN', K.inbox(chat)), 200) do
    turns[index] = call('LINDEX', K.inbox(chat), index - 1)
  end
  return turns
end
