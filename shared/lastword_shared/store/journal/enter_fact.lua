-- Journals a fact that no one script brings about: an operator's action, or an erasure. An action
-- also gets a line in the log. An erasure takes its subject out of the lines that wait for the log.
-- Input: kind, chat, facts.
-- Output: none.
-- Includes: journal.

local facts = args.facts
if args.kind == 'operation.run' then return audit(args.kind, args.chat, facts) end

-- A direct chat is named after its person, so its name goes too.
local erased = (args.chat ~= '' and args.chat or facts.account .. (facts.person and ':' .. facts.person or '')) .. ':'
local function is_erased(name)
  return name and string.sub(name .. ':', 1, #erased) == erased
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
