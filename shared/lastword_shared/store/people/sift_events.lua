-- Copies a page of a chat's events without those of erased turns, and with prompts and decisions
-- as their turn now has them. After the last page the copy replaces the stream, since XDEL and XTRIM
-- would leave the bytes in memory and on disk. Events of `dropped_type` are left out too.
-- Input: chat, token, after, erased_at, dropped_type.
-- Output: after and erased_at, from which to go on, or false at the end.
-- Includes: paging.

local chat, events, copy = args.chat, K.events(args.chat), K.rebuilt(args.token)
local erased = call('HGET', K.state(chat), 'erased_at') or ''
local after, room = args.after, PAGE_BYTES
if erased ~= args.erased_at then -- The copy may hold what another erasure has taken out since.
  call('DEL', copy)
  after = '0'
end

local function keep(id, words)
  local event = {}
  for i = 1, #words, 2 do event[words[i]] = i + 1 end
  if args.dropped_type and words[event.type] == args.dropped_type then return end
  local key = K.turn(words[event.turn] or '')
  local t = fields(key, 'state', 'erased_at', 'prompts')
  if not t.state or t.erased_at and not call('ZSCORE', K.open(chat), words[event.turn]) then return end
  if event.final and t.prompts then words[event.final] = call('HGET', key, 'final') end
  if event.decision then
    words[event.decision] = call('HGET', key, 'decision:' .. string.sub(words[event.prompt], -1)) or '{}'
  end
  call('XADD', copy, id, unpack(words))
end

while room > 0 do
  local entry = call('XRANGE', events, '(' .. after, '+', 'COUNT', 1)[1]
  if not entry then break end
  keep(entry[1], entry[2])
  after, room = entry[1], room - 2 * weight(entry)
end
if room <= 0 then
  call('PEXPIRE', copy, 60000)
  return named{after = after, erased_at = erased}
end

local left = call('PTTL', events)
call('DEL', events)
if left ~= -2 and call('EXISTS', copy) == 1 then
  call('COPY', copy, events)
  if left > 0 then call('PEXPIRE', events, left) else call('PERSIST', events) end
  -- The owner reads the open turns' entries again, which changes nothing that it has shown.
  local oldest_open = call('ZRANGE', K.open(chat), 0, 0, 'WITHSCORES')[2]
  call('XGROUP', 'CREATE', events, 'delivery', oldest_open and int(oldest_open - 1) or '$')
end
call('DEL', copy)
return false
