-- Runs plain commands in one step, as MULTI and EXEC would.
-- Input: commands.
-- Output: each command's reply.

local replies = {}
for index, words in ipairs(args.commands) do replies[index] = call(unpack(words)) end
return replies
