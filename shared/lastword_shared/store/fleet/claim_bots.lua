-- Finds the first account that another bot is serving, if there is one. Otherwise, with
-- `hold`, it records for one lease that these bots serve these accounts.
-- Input: bots, hold, identities.
-- Output: that account, or false.

for account, bot in pairs(args.bots) do
  if (call('GET', K.bot(account)) or bot) ~= bot then return account end
end
if args.hold then
  for account, bot in pairs(args.bots) do call('SET', K.bot(account), bot, 'PX', LEASE) end
end
for account, identity in pairs(args.identities or {}) do call('SET', K.identity(account), identity, 'NX') end
return false
