-- Keeps a script's work bounded.

-- A script stops reading once it has this much. The entry that crosses the line still comes whole.
local PAGE_BYTES, ENTRY_BYTES = 250000, 1000

-- What a stream's entry counts toward a page: its own bytes, and some for its handling.
local function weight(entry)
  local bytes = ENTRY_BYTES
  for _, value in ipairs(entry[2] or {}) do bytes = bytes + #value end
  return bytes
end

-- Removes some of a sorted set's members up to a score, and tells whether more may be left.
local function drop_until(key, score)
  local members = call('ZRANGEBYSCORE', key, 0, score, 'LIMIT', 0, 1000)
  if members[1] then call('ZREM', key, unpack(members)) end
  return #members == 1000
end
