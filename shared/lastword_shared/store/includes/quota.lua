-- What the scripts of an account's quota share. See quota.py.
-- The hash `counts` has the bytes in all under `total`, each person's under their digest, and under
-- each file's id its person, its chat, its bytes, and until when it may still be being written.

local counts, ends, owners = K.quota(args.account), K.quota_ends(args.account), K.quota_owners(args.account)

local function read_counted(id)
  local record = call('HGET', counts, id)
  if not record then return nil end
  local person, chat, size, reserved_until = string.match(record, '^(%x+) (%x+) (%d+) (%d+)$')
  return {person = person, chat = chat, size = tonumber(size), reserved_until = tonumber(reserved_until)}
end

local function write_counted(id, file)
  call('HSET', counts, id, table.concat({file.person, file.chat, int(file.size), int(file.reserved_until)}, ' '))
end

local function add_bytes(person, bytes)
  for _, field in ipairs({'total', person}) do
    if call('HINCRBY', counts, field, int(bytes)) == 0 then call('HDEL', counts, field) end
  end
end

local function uncount(id, file)
  add_bytes(file.person, -file.size)
  call('HDEL', counts, id)
  call('ZREM', ends, id)
  call('ZREM', owners, id)
end

local function owner_score(person)
  return int(tonumber(string.sub(person, 1, 6), 16) * 16777216 + tonumber(string.sub(person, 7), 16))
end

-- A file as quota.py reads it.
local function as_row(id, file)
  local ends_in = tonumber(call('ZSCORE', ends, id)) - now
  return named{
    id = id, person = file.person, chat = file.chat, size = file.size, ends_in = ends_in,
    is_reserved = file.reserved_until > now,
  }
end
