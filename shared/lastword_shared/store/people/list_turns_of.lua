-- Looks through a page of a chat's turns, from the latest back to a time, for those of one sender.
-- Input: chat, skip, page, since, sender.
-- Output: has_more, turns.
-- Includes: requests.

local turns = call('ZRANGE', K.turns(args.chat), int(-args.skip - args.page), int(-args.skip - 1), 'WITHSCORES')
local found = {}
for i = #turns - 1, 1, -2 do
  if tonumber(turns[i + 1]) < args.since then return named{has_more = false, turns = found} end
  if request_fields(turns[i], 'sender').sender == args.sender then
    found[#found + 1] = named{turn = turns[i], accepted_at = turns[i + 1]}
  end
end
return named{has_more = #turns == 2 * args.page, turns = found}
