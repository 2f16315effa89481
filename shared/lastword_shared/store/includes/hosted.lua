-- What the scripts of a hosted chat share. See hosted/chats.py.
-- Includes: pieces.

local chat = args.chat
local entries, order, changes = K.hosted(chat), K.hosted_order(chat), K.hosted_changes(chat)
local files, pieces = K.hosted_files(chat), K.hosted_pieces(chat)

-- Revisions follow the clock in microseconds, so they go on rising after a chat was erased.
local function next_revision()
  local revision = int(math.max(now * 1000, (tonumber(call('HGET', entries, ':revision')) or 0) + 1))
  call('HSET', entries, ':revision', revision)
  return revision
end

local function drop_bytes(id)
  drop_pieces(pieces, id)
  call('HDEL', pieces, id .. ':size', id .. ':author')
end

-- The entries whose files this script has removed.
local dropped = {}

local function drop_file(id)
  drop_bytes(id)
  if call('ZREM', files, id) == 1 then table.insert(dropped, id) end
end

local function drop_entry(id)
  drop_file(id)
  call('HDEL', entries, id, id .. ':author', id .. ':turn')
  call('ZREM', order, id)
  call('ZREM', changes, id)
  call('HSET', entries, ':removal', next_revision())
end

-- Drops the files that are too old, and then the oldest until the rest fit into `room` bytes.
local function trim_files(room)
  local ids = call('ZRANGE', files, 0, -1, 'WITHSCORES')
  for i = #ids - 1, 1, -2 do
    room = room - (tonumber(call('HGET', pieces, ids[i] .. ':size')) or 0)
    if room < 0 or #ids - i > 200 or tonumber(ids[i + 1]) <= now - RETENTION then drop_file(ids[i]) end
  end
end

local function announce()
  for _, key in ipairs({entries, order, changes}) do call('PEXPIRE', key, RETENTION) end
  call('XADD', K.hosted_news, 'MAXLEN', '~', 2000, '*', 'chat', chat)
  call('XTRIM', K.hosted_news, 'MINID', int(now - 10000))
  call('PEXPIRE', K.hosted_news, 10000)
end
