-- Stores a question or a whole answer for a later time, once. Until then the turn is on no list of
-- open work, so nothing waits for it. An answer's final is ARGV[2].
-- Input: chat, turn, limit, given.
-- Output: scheduled, repeat or full.
-- Includes: chat_memory, scheduled.

local chat, turn = args.chat, args.turn
if is_known(chat, turn) then return 'repeat' end
if call('ZCARD', K.upcoming(chat)) >= args.limit then
  call('DEL', K.files(turn))
  return 'full'
end

schedule(chat, turn, args.given, ARGV[2])
call('PERSIST', K.files(turn))
return 'scheduled'
