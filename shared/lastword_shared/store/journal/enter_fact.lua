-- Journals a fact that no one script brings about: an operator's action, or an erasure. An action
-- also gets a line in the log. An erasure takes its subject out of the lines that wait for the log.
-- Input: kind, chat, facts.
-- Output: none.
-- Includes: journal.

local facts = args.facts
if args.kind == 'operation.run' then return audit(args.kind, args.chat, facts) end

local erased = {[args.chat ~= '' and args.chat or facts.account .. (facts.person and ':' .. facts.person or '')] = true}
for chat in string.gmatch(facts.chats or '', '%S+') do erased[chat] = true end
local function is_erased(name)
  return name and (erased[name] or erased[string.match(name, '^[^:]*:?[^:]*')] or erased[string.match(name, '^[^:]*')])
end
for _ = 1, call('LLEN', K.unlogged) do
  local line = cjson.decode(call('LINDEX', K.unlogged, 0))
  if is_erased(line.by) then line.by = nil end
  if is_erased(line.chat) then line.chat = nil end
  if line.subject and line.account and is_erased(line.account .. ':' .. line.subject) then line.subject = nil end
  call('RPUSH', K.unlogged, cjson.encode(line))
  call('LPOP', K.unlogged)
end
journal(args.kind, args.chat, facts)
