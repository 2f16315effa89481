-- Removes the files and events of those turns that were delivered at least `age` ago and, with
-- `whole`, the turns too. It stops early once it has freed much, and so also says how many of the
-- turns it has looked at. A turn stays whole until the archive has read it and, unless `unread`,
-- until the hooks have.
-- Input: age, turns, whole, unread.
-- Output: shed, looked_at.
-- Includes: events, requests, sinks, turn_end.

local function shed_events(chat, appended)
  -- No entry of an open turn is older than that turn's acceptance.
  local oldest_open = tonumber(call('ZRANGE', K.open(chat), 0, 0, 'WITHSCORES')[2]) or now
  if trim_events(chat, math.min(now - args.age, oldest_open), appended) then return true end
  local left = call('PTTL', K.events(chat))
  if left > 0 and REPLAY - left >= args.age then call('DEL', K.events(chat)) end
  return false
end

-- Once a turn is gone, nothing else says for whom a hosted chat shows its pages.
local function label_hosted_pages(chat, turn)
  local t = fields(K.turn(turn), 'about', 'receipts')
  t.sender = request_fields(turn, 'sender').sender
  local person = (t.sender or '') ~= '' and string.match(chat, '^[^:]*:') .. t.sender or t.about
  if not (person and t.receipts) then return end
  for _, page in ipairs(cjson.decode(t.receipts).pages) do
    if type(page.message_id) == 'string' and call('ZSCORE', K.hosted_order(chat), page.message_id) then
      call('HSET', K.hosted(chat), page.message_id .. ':author', 'for ' .. person)
    end
  end
end

-- The id stays among the chat's handled updates, so that the same key does not deliver it again.
local function shed_turn(chat, turn)
  if call('EXISTS', K.hosted(chat)) == 1 then label_hosted_pages(chat, turn) end
  delete_turn(chat, turn)
  call('ZADD', K.seen(chat), int(now), turn)
  if call('EXISTS', K.open(chat)) == 0 then call('PEXPIRE', K.seen(chat), RETENTION) end
end

local needed_from = read_until(args.unread and 'archive')
local shed = 0
for index, turn in ipairs(args.turns) do
  local t = fields(K.turn(turn), 'chat', 'state', 'acked_at', 'seq')
  local is_needed = has_open_prompts(turn) or call('ZSCORE', K.missed(t.chat or ''), turn)
  if t.state == 'delivered' and now - t.acked_at >= args.age and not is_needed then
    local is_request_needed = call('PTTL', K.request(turn)) == -1 -- A later turn that is open points to it.
    local had_files = not is_request_needed and call('DEL', K.files(turn)) == 1
    local had_many_events = shed_events(t.chat, t.seq)
    -- A hosted page that names whoever decided can be rewritten only from its turn.
    local names_people = call('HGET', K.turn(turn), 'prompts') and call('EXISTS', K.hosted(t.chat)) == 1
    if args.whole and not names_people and tonumber(t.acked_at) <= needed_from then shed_turn(t.chat, turn) end
    shed = shed + 1
    if had_files or had_many_events then return named{shed = shed, looked_at = index} end
  end
end
return named{shed = shed, looked_at = #args.turns}
