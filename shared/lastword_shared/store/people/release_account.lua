-- Deletes a name's identity, rules and refused people, and delivery's copy of its removed account.
-- It leaves an account alone that was added meanwhile.
-- Input: name.
-- Output: 1 unless the account exists.
-- Includes: accounts.

local name = args.name
if call('EXISTS', K.account(name)) == 1 then return 0 end
call('DEL', K.identity(name), K.removed(name), unpack(keys_of_people(name)))
return 1
