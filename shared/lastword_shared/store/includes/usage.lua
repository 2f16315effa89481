-- A day's hash has a cost under `account`, under `account person` and under `chat person`, which
-- is a row. A cost is five numbers: turns, input, output, cached and estimated tokens.

local ledger, rows = K.usage(args.day), K.spenders(args.day)

local function read_cost(text)
  local cost = {}
  for number in string.gmatch(text or '0 0 0 0 0', '%d+') do cost[#cost + 1] = tonumber(number) end
  return cost
end

local function written(cost)
  local numbers = {}
  for i, number in ipairs(cost) do numbers[i] = int(number) end
  return table.concat(numbers, ' ')
end

-- Adds a cost to a field, or with a sign of -1 takes it away. True if anything is left there.
local function add(field, cost, sign)
  local sum = read_cost(call('HGET', ledger, field))
  for i in ipairs(sum) do sum[i] = math.max(0, sum[i] + (sign or 1) * cost[i]) end
  local is_left = math.max(unpack(sum)) > 0
  if is_left then call('HSET', ledger, field, written(sum)) else call('HDEL', ledger, field) end
  return is_left
end

-- A new row goes last, so that a reader who pages through them meets each once.
local function add_to_row(row, cost)
  local last = tonumber(call('ZRANGE', rows, -1, -1, 'WITHSCORES')[2]) or 0
  call('ZADD', rows, 'NX', int(last + 1), row)
  add(row, cost)
end

local function account_of(chat)
  return string.match(chat, '^[^:]*')
end

local function name_field(chat, person)
  return '#name ' .. account_of(chat) .. ' ' .. person
end
