-- Removes the row that is `done`, and returns the chat's first row with its payload, or nothing.
-- With `token` it also takes the chat's lease, and returns nothing if another holds that.
-- Input: done, chat, token.
-- Output: row and payload, or false.
-- Includes: spool.

if args.done then
  -- An erasure may have changed the end of the row.
  local row = rows_from(string.match(args.done, string.rep('[^\t]*\t', 3)))[1]
  if row then remove_row(row) end
end
local row, lease_key = rows_from(args.chat .. '\t', 'LIMIT', 0, 1)[1], K.spool_lease(args.chat)
if args.token then
  if (call('GET', lease_key) or args.token) ~= args.token then return false end
  if row then call('SET', lease_key, args.token, 'PX', int(LEASE)) else call('DEL', lease_key) end
end
if not row then return false end
return named{row = row, payload = call('HGET', K.spool(args.chat), read_row(row).id) or ''}
