-- Puts a running turn back in the queue to wait for a model, and tells its chat why. It then has no
-- lease and no worker, and its try is refunded. A repeat of this script changes nothing.
-- Input: turn, attempt, retry_after, jitter, limit, text, notice.
-- Output: none.
-- Includes: chat_lease, events, jobs, paging, requests.

local SPACING, SHORTEST, LONGEST, WIDEST = 50, 1000, 10000, 30000
local SAMPLE = 20

local turn, key = args.turn, K.turn(args.turn)
local t = fields(key, 'chat', 'state', 'attempt', 'lease_until', 'stop', 'waiting_since')
if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt or not t.lease_until then return 0 end

local function between(low, value, high)
  return math.max(low, math.min(value, high))
end

-- Estimates how many of the waiting turns are this one's account's, and its person's, on average.
local function own_crowd()
  local account, matches = string.match(t.chat, '^[^:]*:'), 0
  local sender = request_fields(turn, 'sender').sender
  local sample = call('ZRANGE', K.waiting, 0, SAMPLE - 1)
  for _, other in ipairs(sample) do
    local o = request_fields(other, 'chat', 'sender')
    if string.sub(o.chat or '', 1, #account) == account then
      matches = matches + (o.sender == sender and 1 or 0.5)
    end
  end
  return call('ZCARD', K.waiting) * matches / math.max(1, #sample)
end

-- The more turns wait, the wider their next attempts are spread, so that they never come at once.
-- Those who have few of them come back first, and so get their share of what the provider allows.
drop_until(K.waiting, int(now - LEASE))
local since = tonumber(t.waiting_since) or now
local pause = math.max(args.retry_after, between(SHORTEST, (now - since) / 4, LONGEST))
local spread = between(SHORTEST, own_crowd() * SPACING, WIDEST)
local due = t.stop and now or math.min(now + pause + args.jitter * spread, since + args.limit)

call('HSET', key, 'waiting_since', int(since), 'tries', 0)
call('HDEL', key, 'lease_until', 'losses')
write_job(turn, due)
call('ZADD', K.waiting, int(due), turn)
local seq = call('HINCRBY', key, 'seq', 1)
add_event(t.chat, turn, args.attempt, seq, 'waiting', 'text', args.text, 'notice', args.notice)
wake(t.chat, true)
