-- Removes the files of the first of these turns that has some and was never made. They may be 100
-- MB to free.
-- Input: turns.
-- Output: 1 if there was one.

for _, turn in ipairs(args.turns) do
  if call('EXISTS', K.turn(turn), K.request(turn)) == 0 and call('DEL', K.files(turn)) == 1 then return 1 end
end
return 0
