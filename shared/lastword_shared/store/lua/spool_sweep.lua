-- Looks at some chats from `start` on, and drops their expired payloads. Returns where to go on,
-- or '' at the end, and the chats whose spool nobody works through.
-- include lib_spool
local from, abandoned = args.start, {}
for _ = 1, 500 do
  local row = call('ZRANGE', K.spooled, '[' .. from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  if not row then return {'', abandoned} end
  local entry = read_row(row)
  if entry.arrival < now - SPOOL_LIFETIME then
    remove_row(row)
  else
    if call('EXISTS', K.spool_lease(entry.chat)) == 0 then abandoned[#abandoned + 1] = entry.chat end
    from = entry.chat .. '\n'
  end
end
return {from, abandoned}
