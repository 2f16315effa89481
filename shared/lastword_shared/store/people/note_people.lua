-- Lists a chat under those who asked there and those whom it holds otherwise. With a `turn`, it
-- marks that as a copy of a prompt for someone.
-- Input: askers, chat, is_direct, others, account, turn, about.
-- Output: none.
-- Includes: person_index.

for _, person in ipairs(args.askers or {}) do note_asker(args.chat, person, args.is_direct) end
for _, person in ipairs(args.others or {}) do note_person(args.chat, person, args.account) end
if args.turn and call('EXISTS', K.turn(args.turn)) == 1 then note_about(args.chat, args.turn, args.about) end
