-- How long a worker puts off what it passes over in a queue. The longer the queue, the longer the
-- pause, so that it goes through no more than 1,000 entries a second.
local function backlog_pause(queue)
  return math.max(1000, call('ZCARD', queue))
end
