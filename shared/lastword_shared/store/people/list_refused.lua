-- Lists those whom an account has refused lately: what is known of each, and when they last tried.
-- Input: account.
-- Output: about and at for each.

local found = {}
local tries = call('ZRANGEBYSCORE', K.refused(args.account), int(now - RETENTION), '+inf', 'WITHSCORES')
for i = 1, #tries, 2 do
  local about = call('HGET', K.refusals(args.account), tries[i])
  if about then found[#found + 1] = named{about = about, at = tonumber(tries[i + 1])} end
end
return found
