-- Removes the files and events of those turns that were delivered at least `age` ago and, with
-- `whole`, the turns too. It answers with the number of turns that it found to shed.
local function shed_events(chat)
  local left = call('PTTL', K.events(chat))
  if left > 0 and REPLAY - left >= args.age then return call('DEL', K.events(chat)) end
  -- No entry of an open turn is older than that turn's acceptance.
  local oldest_open = tonumber(call('ZRANGE', K.open(chat), 0, 0, 'WITHSCORES')[2]) or now
  call('XTRIM', K.events(chat), 'MINID', int(math.min(now - args.age, oldest_open)))
end

-- The id stays among the chat's handled updates, so that the same key does not deliver it again.
local function shed_turn(chat, turn)
  call('DEL', K.turn(turn))
  call('ZREM', K.turns(chat), turn)
  call('ZADD', K.seen(chat), int(now), turn)
  if call('EXISTS', K.open(chat)) == 0 then call('PEXPIRE', K.seen(chat), RETENTION) end
end

local shed = 0
for _, turn in ipairs(args.turns) do
  local t = fields(K.turn(turn), 'chat', 'state', 'acked_at')
  if t.state == 'delivered' and now - t.acked_at >= args.age then
    call('DEL', K.files(turn))
    shed_events(t.chat)
    if args.whole then shed_turn(t.chat, turn) end
    shed = shed + 1
  end
end
return shed
