-- Charges one call of a chat to all of its budgets, or else returns how long it has to wait. A
-- budget that is short serves its line in order of priority and then of arrival, so previews slow
-- down evenly and a backlog asks about once each.
--
-- A call that nobody awaits, such as one of a broadcast, first lines up for a budget's `share`. That
-- fills as fast as the budget itself, but half as fast while awaited calls want the budget too. So
-- a broadcast never crowds the budget's own line, and is never shut out of it.
local function charge(chat, priority, awaited, budgets)
  local place = priority * 1e13 + now

  local function waiting_ahead(name)
    local line, returns = K.line(name), K.line_returns(name)
    if call('EXISTS', line) == 0 then return nil end
    for _, absent in ipairs(call('ZRANGEBYSCORE', returns, 0, int(now - 1000), 'LIMIT', 0, 100)) do
      call('ZREM', line, absent)
      call('ZREM', returns, absent)
    end
    call('ZADD', line, 'LT', int(place), chat)
    call('ZADD', returns, int(now), chat)
    return call('ZRANK', line, chat)
  end

  local function wait_in_line(name, wait)
    call('ZADD', K.line(name), 'LT', int(place), chat)
    call('ZADD', K.line_returns(name), int(now + wait), chat)
    for _, key in ipairs({K.line(name), K.line_returns(name)}) do
      if call('PTTL', key) < wait + 2000 then call('PEXPIRE', key, int(wait + 2000)) end
    end
  end

  local function leave_line(name)
    call('ZREM', K.line(name), chat)
    call('ZREM', K.line_returns(name), chat)
  end

  local charges, shares = {}, {}

  -- Returns how long to wait for a budget, or nothing once its charge is noted.
  local function wait_for(name, interval, burst, reserve, slowdown)
    local full_at = math.max(now, tonumber(call('GET', K.budget(name))) or 0)
    local ahead = waiting_ahead(name)
    local lacking = (full_at - now) / (interval * slowdown) + 1 + reserve + (ahead or 0) - burst
    if lacking > 1e-6 then
      -- A slowdown may end at any time, so the wait does not count on it.
      local wait = math.ceil(math.max(lacking, math.min(lacking * slowdown, 1)) * interval)
      wait_in_line(name, wait)
      return wait
    end
    charges[#charges + 1] = {K.budget(name), full_at + interval * slowdown}
    return nil, ahead
  end

  for _, budget in ipairs(budgets) do
    local name, interval, burst, reserve, is_shared = unpack(budget)
    local share, wanted = name .. '/share', K.budget(name .. '/wanted')
    if is_shared and not awaited then
      local wait = wait_for(share, interval, burst, reserve, 1 + call('EXISTS', wanted))
      if wait then return wait end
      shares[#shares + 1] = share
    end
    local wait, was_in_line = wait_for(name, interval, burst, reserve, 1)
    if is_shared and awaited and call('EXISTS', K.line(share)) == 1 then
      call('SET', wanted, 1, 'PX', int((wait or 0) + interval + 2000))
    end
    if wait then
      -- The call keeps its place for the share, or those behind it would all come through uncharged.
      for _, held in ipairs(shares) do wait_in_line(held, wait) end
      return wait
    end
    if was_in_line then leave_line(name) end
  end

  for _, share in ipairs(shares) do leave_line(share) end
  for _, due in ipairs(charges) do
    call('SET', due[1], string.format('%.3f', due[2]), 'PX', int(due[2] - now + 1))
  end
end
