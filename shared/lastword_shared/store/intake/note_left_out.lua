-- Notes that a message was refused, so that it is not asked when it is heard again.
-- Input: room, turn, most.
-- Output: none.
-- Includes: chat_memory.

first_sight(args.room, args.turn)
if call('ZCARD', K.seen(args.room)) > args.most then call('ZREM', K.seen(args.room), args.turn) end
local is_settled = call('EXISTS', K.open(args.room)) + call('EXISTS', K.asking(args.room)) == 0
if is_settled then call('PEXPIRE', K.seen(args.room), RETENTION) end
