-- XACKs a turn's entries and, given `repaired`, settles it. It refuses while a fenced worker has reported a
-- message that the owner has not heard of, and answers with those messages. It answers 'decided' if
-- a prompt has a decision that the owner has not shown.
local chat, turn = args.chat, args.turn
if not owns(chat, args.token) then return false end
local t = fields(K.turn(turn), 'chat', 'state', 'touched', 'undecided')
if not t.state then call('ZREM', K.open(chat), turn) end
if t.state == 'finished' and t.chat == chat and args.repaired then
  if t.undecided and tonumber(t.undecided) ~= args.undecided and not args.reason then return 'decided' end
  local touched = cjson.decode(t.touched or '[]')
  if #touched > args.repaired and not args.reason then return {unpack(touched, args.repaired + 1)} end
  if args.receipts then call('HSET', K.turn(turn), 'receipts', args.receipts) end
  settle(chat, turn, args.reason)
end
if args.entries[1] then redis.pcall('XACK', K.events(chat), 'delivery', unpack(args.entries)) end
return {}
