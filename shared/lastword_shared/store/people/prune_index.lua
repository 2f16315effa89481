-- Looks at a page of the index by person, from `args.from` to `args.to`, and takes off the chats of
-- which nothing is left.
-- Input: from, to, kinds.
-- Output: the last member that it looked at, or nothing at the end.
-- Includes: journal.

local PAGE = 200
local members = call('ZRANGE', K.person_index, args.from, args.to, 'BYLEX', 'LIMIT', 0, PAGE)
local is_needed = call('PTTL', K.person_index) == -1
for _, member in ipairs(members) do
  local chat, keys = string.match(member, '\t([^\t]+)$'), {}
  for index, kind in ipairs(args.kinds) do keys[index] = PREFIX .. ':chat:' .. (chat or '') .. ':' .. kind end
  if chat and call('EXISTS', unpack(keys)) == 0 then
    call('ZREM', K.person_index, member)
  elseif chat then
    is_needed = true
  end
end
if is_needed then call('PEXPIRE', K.person_index, int(longest_stay())) end
return #members == PAGE and members[PAGE]
