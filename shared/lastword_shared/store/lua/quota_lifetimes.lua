-- Says for how long this shard will keep some files of turns.
-- Input: files, each with turn, ref and is_in_pieces. One of a single piece is too large to read
-- here, so it counts as kept while its turn has any file.
-- Output: for each, the milliseconds, or 0 if it is gone. One of an open turn lasts at least REPLAY.
local lifetimes = {}
for index, file in ipairs(args.files) do
  local key = K.files(file.turn)
  local left = call('PTTL', key)
  if file.is_in_pieces and not call('HGET', key, file.ref .. ':pieces') then left = 0 end
  lifetimes[index] = left == -1 and REPLAY or math.max(left, 0)
end
return lifetimes
