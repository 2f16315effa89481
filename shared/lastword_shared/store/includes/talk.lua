-- A group's talk, which `group_context` keeps for the chat's next question.
-- Includes: erasure_marks, person_index.

local TALK_LIFETIME = 86400000

-- The passages that may still be quoted, oldest first. An edit takes the place of its original.
local function read_talk(chat)
  local talk, places = {}, {}
  for _, json in ipairs(call('ZRANGEBYSCORE', K.overheard(chat), int(now - TALK_LIFETIME), '+inf')) do
    local passage = cjson.decode(json)
    passage.json = json
    places[passage.id] = places[passage.id] or #talk + 1
    talk[places[passage.id]] = passage
  end
  return talk
end

-- Moves the latest talk that fits into so many characters to the start of a question that came by
-- no platform. Ingress does the same for a person's. Returns how many bytes it has read.
local function quote_talk(chat, turn, characters)
  local talk, quoted, bytes = read_talk(chat), {}, 0
  if not talk[1] then return 0 end
  local has_erasures = call('EXISTS', K.erasures) == 1
  for _, passage in ipairs(talk) do bytes = bytes + #passage.json end
  for place = #talk, 1, -1 do
    local passage = talk[place]
    characters = characters - #string.gsub(passage.text, '[\128-\191]+', '')
    if characters < 0 then break end
    local erased_at = has_erasures and person_erased_at(chat, passage.author.id) or 0
    if erased_at <= 1000 * math.max(passage.sent_at, passage.edited_at) then
      table.insert(quoted, 1, passage.json .. ',')
      note_person(chat, passage.author.id)
    end
  end
  -- The message stays text, since cjson would write its empty lists as objects.
  local message = call('HGET', K.request(turn), 'message')
  local _, start = string.find(message, '"passages":[', 1, true)
  call('HSET', K.request(turn), 'message', string.sub(message, 1, start) .. table.concat(quoted) .. string.sub(message, start + 1))
  call('DEL', K.overheard(chat))
  return bytes
end
