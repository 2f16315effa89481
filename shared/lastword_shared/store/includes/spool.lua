-- What the spool's scripts share. Each payload has a row in K.spooled, and all rows have the same
-- score, so they sort by chat and then by arrival. A row has these fields, with tabs between them:
-- chat, arrival, id, bytes, when it was heard, its sender, and each person whom it quotes.
-- A row outlasts its payload, so that the sender can be told.

local PAYLOAD_LIFETIME = 86400000
local ROW_LIFETIME = PAYLOAD_LIFETIME + RETENTION

local function rows_from(prefix, ...)
  local after = string.sub(prefix, 1, -2) .. string.char(string.byte(prefix, -1) + 1)
  return call('ZRANGE', K.spooled, '[' .. prefix, '(' .. after, 'BYLEX', ...)
end

local function read_row(row)
  local chat, arrival, id, bytes, sender =
    string.match(row, '^([^\t]*)\t(%d+)\t(%x+)\t(%d+)\t[^\t]*\t([^\t]*)')
  return {chat = chat, arrival = tonumber(arrival), id = id, bytes = tonumber(bytes), sender = sender}
end

local function remove_row(row)
  local entry = read_row(row)
  call('ZREM', K.spooled, row)
  call('HDEL', K.spool(entry.chat), entry.id)
end
