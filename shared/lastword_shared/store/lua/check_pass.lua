-- Returns 1 if a pass opens the chat now. Erasing its person, chat or account ends a pass that was
-- issued until then. See passes.py.
if lapsed(call('ZSCORE', K.passes(args.chat), args.member)) then return 0 end
local erased = erased_at(args.chat, args.person)
return (erased == 0 or erased < args.issued_at) and 1 or 0
