-- What programs have sent to a chat since its last question. The chat's state holds only the ids of
-- the latest turns, so a broadcast stores no text twice.
-- Includes: jobs.

local MOST_SENT = 10

local function sent_turns(chat)
  local turns = {}
  for turn in string.gmatch(call('HGET', K.state(chat), 'sent') or '', '%S+') do turns[#turns + 1] = turn end
  return turns
end

local function note_sent(chat, turn)
  local turns = sent_turns(chat)
  turns[#turns + 1] = turn
  call('HSET', K.state(chat), 'sent', table.concat(turns, ' ', math.max(1, #turns - MOST_SENT + 1)))
end

-- In another person's question, an owner's words would be out of the reach of their erasure.
local function may_be_quoted(chat, about)
  return not about or call('HGET', K.state(chat), 'only_person') == string.match(about, ':(.+)')
end

-- Hands them to a question. One that is still being written is left for the next question.
local function attach_program_turns(chat, question)
  local turns, whole = sent_turns(chat), {}
  if not turns[1] then return end
  call('HDEL', K.state(chat), 'sent')
  for _, turn in ipairs(turns) do
    local t = fields(K.turn(turn), 'state', 'about')
    if is_unfinished(t.state) then
      note_sent(chat, turn)
    elseif may_be_quoted(chat, t.about) then -- The chat may have become a shared one since it was sent.
      whole[#whole + 1] = turn
    end
  end
  if whole[1] then call('HSET', K.request(question), 'sent', table.concat(whole, ' ')) end
end
