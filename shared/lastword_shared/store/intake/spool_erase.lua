-- Erases the payloads whose rows start with one of `prefixes`, or only those that `person` sent.
-- Another's payload that quotes that person is emptied, and its row stays without them.
-- Input: person, prefixes.
-- Output: none.
-- Includes: spool.

local function unquote(row)
  local from, to = string.find(row .. '\t', '\t' .. args.person .. '\t', #string.match(row, string.rep('[^\t]*\t', 5)) + 1, true)
  if not from then return end
  local entry = read_row(row)
  call('ZADD', K.spooled, 0, string.sub(row, 1, from - 1) .. string.sub(row, to))
  call('ZREM', K.spooled, row)
  if call('EXISTS', K.spool(entry.chat)) == 1 then call('HSET', K.spool(entry.chat), entry.id, '') end
end

for _, prefix in ipairs(args.prefixes) do
  for _, row in ipairs(rows_from(prefix)) do
    if not args.person or read_row(row).sender == args.person then remove_row(row) else unquote(row) end
  end
end
