-- Counts what a turn has cost beyond the most that it was charged before, so that neither a repeat
-- nor a second attempt counts anything twice.
-- Input: asked_at, chat, turn, cost, person, name, lifetime, day.
-- Output: 1 if it counted anything.
-- Includes: erasure_marks, usage.

local function is_later(erased)
  return (args.asked_at or 0) > 0 and erased >= args.asked_at
end

-- The next customer who gets an erased account's name must not inherit a charge.
if is_later(tonumber(call('ZSCORE', K.erasures, fingerprint(account_of(args.chat)))) or 0) then return 0 end
local charged, more = read_cost(call('GET', K.charged(args.turn))), {}
for i, number in ipairs(args.cost) do
  more[i] = math.max(0, number - charged[i])
  charged[i] = charged[i] + more[i]
end
if math.max(unpack(more)) == 0 then return 0 end
call('SET', K.charged(args.turn), written(charged), 'PX', RETENTION)

local account = account_of(args.chat)
add(account, more)
if is_later(erased_at(args.chat, args.person)) then
  add_to_row(account .. ': ', more) -- It joins what erase_usage.lua has moved there.
else
  add(account .. ' ' .. args.person, more)
  add_to_row(args.chat .. ' ' .. args.person, more)
  if args.name ~= '' then call('HSET', ledger, name_field(args.chat, args.person), args.name) end
end
call('PEXPIRE', ledger, int(args.lifetime))
call('PEXPIRE', rows, int(args.lifetime))
return 1
