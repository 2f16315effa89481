-- Reads the first of these turns for a sink, as many as fit a page, without what only an agent
-- needs. One whose answer is yet to be erased comes without that answer.
-- Input: turns.
-- Output: a list with turn and request for each turn that it has read.
-- Includes: paging, requests.

local UNREAD = {checkpoint = true, saved = true, decided = true, carried = true, changes = true}
local ANSWER = {final = true, prompts = true}
local found, room = {}, PAGE_BYTES

local function read(key, is_tainted)
  local all, kept = call('HGETALL', key), {}
  for index = 1, #all, 2 do
    local name, value = all[index], all[index + 1]
    room = room - #value
    if not (UNREAD[name] or (is_tainted and ANSWER[name])) then kept[#kept + 1], kept[#kept + 2] = name, value end
  end
  return kept
end

for _, turn in ipairs(args.turns) do
  found[#found + 1] = named{turn = read(K.turn(turn), call('ZSCORE', K.tainted, turn)), request = read(K.request(request_of(turn)))}
  room = room - ENTRY_BYTES
  if room <= 0 then break end
end
return found
