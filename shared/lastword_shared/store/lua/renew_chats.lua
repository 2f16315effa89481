-- Renews a worker's leases, also one that lapsed and that nobody took. Returns those it has lost.
local lost = {}
for _, held in ipairs(args.leases) do
  local chat, token = held[1], held[2]
  if owns(chat, token) then
    lease(chat, args.worker, token)
    -- A terminal holds its chat while that is settled, and the lease must not expire with it.
    if is_terminal(chat) then expire_if_settled(chat) end
  else
    lost[#lost + 1] = chat
  end
end
return lost
