-- Looks through a page of a chat's turns, from the latest back to a time, for those of one sender.
-- Returns 1 if there may be more pages, and those turns with when they were accepted.
local turns = call('ZRANGE', K.turns(args.chat), int(-args.skip - args.page), int(-args.skip - 1), 'WITHSCORES')
local found = {}
for i = #turns - 1, 1, -2 do
  if tonumber(turns[i + 1]) < args.since then return {0, found} end
  if call('HGET', K.turn(turns[i]), 'sender') == args.sender then
    found[#found + 1] = {turns[i], turns[i + 1]}
  end
end
return {#turns == 2 * args.page and 1 or 0, found}
