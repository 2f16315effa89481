-- Removes the files that came with some messages of a hosted chat. Their entries stay.
-- Input: messages, chat.
-- Output: the ids of those entries.
-- Includes: hosted.

for _, id in ipairs(call('ZRANGE', files, 0, -1)) do
  for _, message in ipairs(args.messages) do
    if string.match(id, '^(.*)_%d+$') == message then drop_file(id) end
  end
end
return dropped
