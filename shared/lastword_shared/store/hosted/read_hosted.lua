-- Reads a page of the entries that changed after a revision. If any were removed since the reader
-- last asked, it also lists all that are left.
-- Input: chat, removal, after.
-- Output: revision, removal, kept, entries (id, place, content, turn), has_more, is_answering.
-- Includes: paging.

local chat = args.chat
local entries, order = K.hosted(chat), K.hosted_order(chat)
local removal = call('HGET', entries, ':removal') or '0'
local kept = removal ~= args.removal and call('ZRANGE', order, 0, -1) or {}

local found, bytes, revision = {}, 0, args.after
local changed = call('ZRANGEBYSCORE', K.hosted_changes(chat), '(' .. args.after, '+inf', 'WITHSCORES')
for i = 1, #changed, 2 do
  if bytes > PAGE_BYTES then break end
  local id = changed[i]
  local stored = call('HMGET', entries, id, id .. ':turn')
  local content = stored[1] or '{}'
  found[#found + 1] = named{id = id, place = int(tonumber(call('ZSCORE', order, id)) or 0), content = content, turn = stored[2] or ''}
  bytes, revision = bytes + #content + ENTRY_BYTES, int(tonumber(changed[i + 1]))
end
return named{
  revision = revision, removal = removal, kept = kept, entries = found, has_more = #changed / 2 > #found,
  is_answering = call('ZCARD', K.open(chat)) > 0,
}
