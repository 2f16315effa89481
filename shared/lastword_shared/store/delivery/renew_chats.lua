-- Renews a worker's leases, also one that lapsed and that nobody took.
-- Input: leases.
-- Output: those it has lost.
-- Includes: chat_lease, chat_memory.

local lease_until, lost, due = int(now + LEASE), {}, {}
for _, held in ipairs(args.leases) do
  local chat, token = held[1], held[2]
  if not owns(chat, token) then
    lost[#lost + 1] = chat
  else
    call('HSET', K.state(chat), 'lease_until', lease_until)
    if is_terminal(chat) then
      expire_if_settled(chat) -- It holds its chat while that is settled, and the lease must not expire with it.
    else
      due[#due + 1] = lease_until
      due[#due + 1] = chat
    end
  end
end
if due[1] then call('ZADD', K.due, unpack(due)) end
return lost
