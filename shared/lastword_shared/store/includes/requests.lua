-- What was asked. A request has the id of the turn that first asked it, and that turn's files hold
-- its own. A turn that resumes or retries points to it.

local MOST_SHARERS = 100

local function request_of(turn)
  return call('HGET', K.turn(turn), 'request') or turn
end

local function request_fields(turn, ...)
  return fields(K.request(request_of(turn)), ...)
end

local function store_request(chat, turn, values)
  values.chat = chat
  set_fields(K.request(turn), values)
end

-- The turn that first asked a request, and then the latest of those that point to it.
local function turns_of(request)
  local turns = {request}
  for turn in string.gmatch(call('HGET', K.request(request), 'shared_with') or '', '%S+') do turns[#turns + 1] = turn end
  return turns
end

-- Points a new turn at the request of an earlier one, and keeps that with its files.
local function share_request(turn, earlier)
  local request = request_of(earlier)
  local turns = turns_of(request)
  turns[#turns + 1] = turn
  call('HSET', K.turn(turn), 'request', request)
  call('HSET', K.request(request), 'shared_with', table.concat(turns, ' ', math.max(2, #turns - MOST_SHARERS)))
  call('PERSIST', K.request(request))
  call('PERSIST', K.files(request))
end
