-- What an erasure means for a message that was on its way meanwhile. See erasures.py.

-- Returns 'erased' if its sender or its chat was erased since it was heard, and 'quotes the erased'
-- if it holds what someone wrote before they were, or an answer to them.
local function meets_erasure(chat, arrival)
  if not arrival or call('EXISTS', K.erasures) == 0 then return end
  if is_erased_since(chat, arrival.sender, arrival.age) then return 'erased' end
  if erased_at(chat, arrival.sender) > (arrival.known_erasure or now) then return 'erased' end
  for person, written_at in pairs(arrival.quoted) do
    if person_erased_at(chat, person) > written_at then return 'quotes the erased' end
  end
  for _, answer in ipairs(arrival.answers) do
    if person_erased_at(chat, answer) > 0 then return 'quotes the erased' end
  end
end

local function note_quoted(chat, arrival)
  for person in pairs(arrival and arrival.quoted or {}) do note_person(chat, person) end
end
