-- Gives a group's new name what the old one had, once. An erasure that is under way cannot know of
-- the new name, so whatever was erased lately stays behind.
-- Input: chat, old, former, preferences, kept, only_person, people, and the history's entries, oldest
-- first, as further arguments. `people` has a list for each entry.
-- Output: 1 unless it is a repeat.
-- Includes: chat_memory, erasure_marks, person_index.

local LATELY = 3600000
local chat = args.chat
if call('HSETNX', K.move(chat), 'from', args.former) == 0 then return 0 end

for name, value in pairs(args.preferences) do call('HSETNX', K.state(chat), name, value) end
if args.only_person ~= '' and person_erased_at(chat, args.only_person) < now - LATELY then
  note_asker(chat, args.only_person, true)
else
  call('HSET', K.state(chat), 'only_person', '')
end
if call('EXISTS', K.history(chat)) == 0 and erased_at(args.old) < now - LATELY then
  local is_whole = true
  for place, people in ipairs(args.people) do
    local is_erased = false
    for _, person in ipairs(people) do is_erased = is_erased or person_erased_at(chat, person) >= now - LATELY end
    is_whole = is_whole and not is_erased
    if not is_erased then
      call('RPUSH', K.history(chat), ARGV[place + 1])
      for _, person in ipairs(people) do note_person(chat, person) end
    end
  end
  if args.kept and is_whole then call('HSETNX', K.state(chat), 'kept', args.kept) end
end
expire_if_settled(chat)
return 1
