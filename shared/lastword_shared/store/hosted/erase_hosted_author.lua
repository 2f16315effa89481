-- Removes the entries that one person added to a hosted chat, and returns how many that was.
-- Input: author, chat.
-- Output: how many entries that was.
-- Includes: hosted.

local erased = 0
for _, id in ipairs(call('ZRANGE', order, 0, -1)) do
  if call('HGET', entries, id .. ':author') == args.author then
    drop_entry(id)
    erased = erased + 1
  end
end
for _, id in ipairs(call('ZRANGE', files, 0, -1)) do -- An upload that was cut off has no entry.
  if call('HGET', pieces, id .. ':author') == args.author then drop_file(id) end
end
if erased > 0 then announce() end
return erased
