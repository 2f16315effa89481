-- The index by person, through which an erasure finds someone's data.
-- Includes: journal.

-- Lists a chat under a person whose words, name or files it holds, so that erasing them finds it.
-- The person is one of the chat's own account, unless another is named. See people/index.py.
local function note_person(chat, person, account)
  if (person or '') == '' then return end
  account = account or string.match(chat, '^[^:]*')
  call('ZADD', K.person_index, 0, account .. '\t' .. person .. '\t' .. chat)
  call('PEXPIRE', K.person_index, int(longest_stay()))
end

-- As `note_person`, for someone who takes part in the chat. A direct chat is its one person's
-- alone, and is erased with them. Once it is anyone else's too, it stays shared.
local function note_asker(chat, person, is_direct)
  if (person or '') == '' then return end
  note_person(chat, person)
  local key = K.state(chat)
  local known = call('HGET', key, 'only_person')
  local is_alone = (known or person) == person and (is_direct or string.match(chat, ':([^:]*)') == person)
  if known == (is_alone and person or '') then return end
  local is_new = call('EXISTS', key) == 0 and call('EXISTS', K.open(chat)) == 0
  call('HSET', key, 'only_person', is_alone and person or '')
  if is_new then call('PEXPIRE', key, RETENTION) end
end

-- Marks a turn that nobody asked, such as a notice, as one that is erased with `ACCOUNT:PERSON`.
local function note_about(chat, turn, about)
  local account, person = string.match(about or '', '^([^:]+):(.+)')
  if not person then return end
  call('HSET', K.turn(turn), 'about', about)
  note_person(chat, person, account)
end

-- Lists a chat under everyone in a JSON list of mentions, if there is one.
local function note_mentioned(chat, mentions)
  for _, person in ipairs(cjson.decode(mentions or '[]')) do note_person(chat, person.id) end
end

-- Lists a chat under everyone whom a message quotes.
local function note_quoted(chat, arrival)
  for person in pairs(arrival and arrival.quoted or {}) do note_person(chat, person) end
end
