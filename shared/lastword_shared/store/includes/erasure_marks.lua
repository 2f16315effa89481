-- The marks of erasures, which stop what was under way from writing the same again.

-- Stands for a name in the mark of an erasure. The stand-in for Redis has no `redis.sha1hex`.
local function fingerprint(name)
  local low, high = 1, 1
  for _, byte in ipairs({string.byte(name, 1, 1000)}) do
    low, high = (low * 65599 + byte) % 68719476731, (high * 92821 + low) % 68719476713
  end
  return int(low * 1e5 + high % 1e5)
end

-- When a person of the chat's account was last erased, or 0. See people/marks.py.
local function person_erased_at(chat, person)
  return tonumber(call('ZSCORE', K.erasures, fingerprint(string.match(chat, '^[^:]*') .. '\t' .. person))) or 0
end

-- The marks that would stand for the chat, its room, its account and this person.
local function marks_of(chat, person)
  local account, room = string.match(chat, '^[^:]*'), string.match(chat, '^[^:]*:[^:]*') or chat
  return {fingerprint(chat), fingerprint(room), fingerprint(account), person and fingerprint(account .. '\t' .. person) or nil}
end

-- The latest time of any of these marks, or 0.
local function marked_at(marks)
  local latest = 0
  for _, mark in ipairs(marks) do latest = math.max(latest, tonumber(call('ZSCORE', K.erasures, mark)) or 0) end
  return latest
end

-- When the chat, its room, its account or this person was last erased, or 0.
local function erased_at(chat, person)
  return call('EXISTS', K.erasures) == 1 and marked_at(marks_of(chat, person)) or 0
end

-- Whether what was heard `age` ms ago has been erased on its way here.
local function is_erased_since(chat, person, age)
  return age ~= nil and erased_at(chat, person) >= now - age
end

-- Returns 'erased' if a message's sender or chat was erased since it was heard, and 'quotes the
-- erased' if it holds what someone wrote before they were, or an answer to them.
local function erasure_verdict(chat, arrival)
  if not arrival or call('EXISTS', K.erasures) == 0 then return end
  local erased = erased_at(chat, arrival.sender)
  if (arrival.age and erased >= now - arrival.age) or erased > (arrival.known_erasure or now) then return 'erased' end
  for person, written_at in pairs(arrival.quoted) do
    if person_erased_at(chat, person) > written_at then return 'quotes the erased' end
  end
  for _, answer in ipairs(arrival.answers) do
    if person_erased_at(chat, answer) > 0 then return 'quotes the erased' end
  end
end
