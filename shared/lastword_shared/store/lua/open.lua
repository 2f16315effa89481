-- Opens a turn for an outside agent. Returns its attempt, or 0 if the turn is someone else's,
-- or 'full' if the chat has too many turns that are not settled.
-- The token lets a caller whose reply was lost ask again.
local chat, turn = args.chat, args.turn
if call('EXISTS', K.turn(turn)) == 1 then
  return call('HGET', K.turn(turn), 'opened_by') == args.token and 1 or 0
end
if call('ZSCORE', K.seen(chat), turn) then return 0 end -- It was delivered, and has been shed.
if args.limit and call('ZCARD', K.open(chat)) >= args.limit then return 'full' end
create_turn(chat, turn, 'outside')
call('HSET', K.turn(turn), 'opened_by', args.token)
if args.trace then call('HSET', K.turn(turn), 'trace', args.trace) end
return start(chat, turn, args.worker)
