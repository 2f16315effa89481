-- Tells whether a pass opens the chat now. Erasing its person, chat or account ends a pass that was
-- issued until then. See passes.py.
-- Input: chat, member, person, issued_at.
-- Output: 1 if it does.
-- Includes: erasure_marks.

if lapsed(call('ZSCORE', K.passes(args.chat), args.member)) then return 0 end
local erased = erased_at(args.chat, args.person)
return (erased == 0 or erased < args.issued_at) and 1 or 0
