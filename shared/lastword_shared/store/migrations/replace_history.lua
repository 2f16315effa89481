-- Replaces entries of a chat's history, and keeps their order and its expiry. From ARGV[2] on, each
-- entry is followed by what it becomes.
-- Input: chat.
-- Output: none.

local key, becomes = K.history(args.chat), {}
for i = 2, #ARGV, 2 do becomes[ARGV[i]] = ARGV[i + 1] end
for _ = 1, call('LLEN', key) do
  local entry = call('LINDEX', key, 0)
  call('RPUSH', key, becomes[entry] or entry)
  call('LPOP', key)
end
