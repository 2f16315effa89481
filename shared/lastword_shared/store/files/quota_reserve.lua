-- Counts files that are about to be written: all of them, or none if they do not fit.
-- Input: person, sizes, room, chat, account.
-- Output: false if they are counted, or else the person's own bytes with them, and the others'.
-- Includes: quota.

local WRITING = 600000
local own = tonumber(call('HGET', counts, args.person)) or 0
local others = (tonumber(call('HGET', counts, 'total')) or 0) - own

local added = 0
for id, size in pairs(args.sizes) do added = added + size - (read_counted(id) or {size = 0}).size end
local room = args.room
if room and added > 0 and own + added > math.min(room.for_person, (room.for_account - others) / 2) then
  return named{own = own + added, others = others}
end

for id, size in pairs(args.sizes) do
  local earlier = read_counted(id)
  if earlier then uncount(id, earlier) end
  write_counted(id, {person = args.person, chat = args.chat, size = size, reserved_until = now + WRITING})
  add_bytes(args.person, size)
  call('ZADD', ends, int(now + (string.sub(id, 1, 5) == 'copy:' and RETENTION or REPLAY)), id)
  call('ZADD', owners, owner_score(args.person), id)
end
for _, key in ipairs({counts, ends, owners}) do call('PEXPIRE', key, RETENTION) end
return false
