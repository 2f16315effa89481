-- Changes fields of a turn or of a chat's state, unless one has changed since it was read. Each of
-- `args.names` has two further arguments: what was read, and what it becomes.
-- Input: turn, chat, names.
-- Output: 1 if it wrote.

local key = args.turn and K.turn(args.turn) or K.state(args.chat)
for index, name in ipairs(args.names) do
  if (call('HGET', key, name) or '') ~= ARGV[2 * index] then return 0 end
end
for index, name in ipairs(args.names) do call('HSET', key, name, ARGV[2 * index + 1]) end
return 1
