-- Reads a turn if asked to, and its chat's history from the newest entry after `skip`, until that
-- has passed `bytes`. The caller counts the characters, which would take Lua too long.
local chat = call('HGET', K.turn(args.turn), 'chat')
local history, room = {}, math.min(args.bytes, PAGE_BYTES)
for index = args.skip + 1, chat and args.turns or 0 do
  local entry = call('LINDEX', K.history(chat), -index)
  if not entry then break end
  history[#history + 1], room = entry, room - #entry
  if room < 0 then break end
end
local turn = args.skip == 0 and call('HGETALL', K.turn(args.turn)) or {}
local state = chat and turn[1] and fields(K.state(chat), 'kept', 'erased_at') or {}
for name, value in pairs({kept = state.kept or nil, chat_erased_at = state.erased_at or nil}) do
  table.insert(turn, name)
  table.insert(turn, value)
end
return {turn, history, room < 0 and 1 or 0}
