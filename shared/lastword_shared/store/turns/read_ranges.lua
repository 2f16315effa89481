-- Reads on in some chats' streams, each after a given id, until the reply is full. Writes nothing.
-- Input: ranges.
-- Output: the entries of each range.
-- Includes: paging.

local pages, room = {}, PAGE_BYTES
for index, range in ipairs(args.ranges) do
  local chat, after = unpack(range)
  local page = {}
  while room > 0 do
    local entry = call('XRANGE', K.events(chat), '(' .. after, '+', 'COUNT', 1)[1]
    if not entry then break end
    page[#page + 1], after, room = entry, entry[1], room - weight(entry)
  end
  pages[index] = page
end
return pages
