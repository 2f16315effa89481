-- Reads a turn if asked to, and its chat's history from the newest entry after `skip`, until that
-- has passed `bytes`. The caller counts the characters, which would take Lua too long.
-- Input: turn, bytes, skip, turns.
-- Output: history and has_more, and on the first page turn, request and conversation.
-- Includes: paging, requests.

local chat = call('HGET', K.turn(args.turn), 'chat')
local history, room = {}, math.min(args.bytes, PAGE_BYTES)
for index = args.skip + 1, chat and args.turns or 0 do
  local entry = call('LINDEX', K.history(chat), -index)
  if not entry then break end
  history[#history + 1], room = entry, room - #entry
  if room < 0 then break end
end
local reply = {history = history, has_more = room < 0}
if args.skip == 0 then
  reply.turn, reply.request = call('HGETALL', K.turn(args.turn)), call('HGETALL', K.request(request_of(args.turn)))
  reply.conversation = chat and named(fields(K.state(chat), 'kept', 'erased_at'))
end
return named(reply)
