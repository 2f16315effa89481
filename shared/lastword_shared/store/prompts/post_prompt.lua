-- Makes a turn that only shows a prompt, once.
-- Input: chat, turn, origin, limit, source, about, mentions, worker, closing.
-- Output: posted, repeat, erased or full.
-- Includes: chat_memory, erasure_marks, finish, person_index, turn_state.

local chat, turn = args.chat, args.turn
if is_known(chat, turn) then return 'repeat' end
local origin = args.origin -- A copy names where and by whom it was asked, and when.
if origin and erased_at(origin.chat, origin.sender) >= origin.at then return 'erased' end
if args.limit and call('ZCARD', K.asking(chat)) >= args.limit then return 'full' end
create_turn(chat, turn, args.source)
note_about(chat, turn, args.about)
note_mentioned(chat, args.mentions)
start_attempt(chat, turn, args.worker)
finish(chat, turn, args.closing)
return 'posted'
