-- Says for how long this shard will keep some files of turns.
-- Input: files.
-- Output: for each, the milliseconds, or 0 if it is gone. One of an open turn lasts at least
-- REPLAY.
-- Includes: pieces.

local lifetimes = {}
for index, file in ipairs(args.files) do
  local key = K.files(file.turn)
  local left = has_file(key, file.ref) and call('PTTL', key) or 0
  lifetimes[index] = left == -1 and REPLAY or math.max(left, 0)
end
return lifetimes
