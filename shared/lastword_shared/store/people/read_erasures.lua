-- Tells for each of these people of a chat's account when they were last erased, or 0.
-- Input: people, chat.
-- Output: a time for each.
-- Includes: erasure_marks.

local times = {}
for index, person in ipairs(args.people) do times[index] = person_erased_at(args.chat, person) end
return times
