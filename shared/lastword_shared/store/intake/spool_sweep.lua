-- Looks at some chats from `start` on, and drops their expired payloads.
-- Input: start.
-- Output: next_start, abandoned.
-- Includes: spool.

local from, abandoned, steps = args.start, {}, 0

local function drop_expired_payloads(chat)
  for _, row in ipairs(rows_from(chat .. '\t')) do
    local entry = read_row(row)
    if entry.arrival >= now - PAYLOAD_LIFETIME then return end
    call('HDEL', K.spool(chat), entry.id)
    steps = steps + 1
  end
end

while steps < 500 do
  steps = steps + 1
  local row = call('ZRANGE', K.spooled, '[' .. from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  if not row then return named{next_start = '', abandoned = abandoned} end
  local entry = read_row(row)
  if entry.arrival < now - ROW_LIFETIME then
    remove_row(row)
  else
    if entry.arrival < now - PAYLOAD_LIFETIME then drop_expired_payloads(entry.chat) end
    if call('EXISTS', K.spool_lease(entry.chat)) == 0 then abandoned[#abandoned + 1] = entry.chat end
    from = entry.chat .. '\n'
  end
end
return named{next_start = from, abandoned = abandoned}
