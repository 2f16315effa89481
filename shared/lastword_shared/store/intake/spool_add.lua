-- Stores a platform's payload, which is ARGV[2], behind the others of its chat. With `arrival` it
-- comes from another shard, and keeps its place.
-- Input: chat, people, age, shares, id, arrival, heard_at.
-- Output: 'stored', or whose share is used up.
-- Includes: erasure_marks, spool.

local chat, sender, payload = args.chat, args.people[1], ARGV[2]
if is_erased_since(chat, sender, args.age) then return 'stored' end
local people = {sender}
for number = 2, #args.people do
  if is_erased_since(chat, args.people[number], args.age) then
    payload = ''
  else
    people[#people + 1] = args.people[number]
  end
end

local arrival, used = now, {}
for _, share in ipairs(args.shares) do used[share.of] = {count = 1, bytes = #payload} end
local function charge(of, bytes)
  used[of].count, used[of].bytes = used[of].count + 1, used[of].bytes + bytes
end
for _, row in ipairs(rows_from(string.match(chat, '^[^:]*:'))) do
  local entry = read_row(row)
  if entry.chat == chat then
    if entry.id == args.id then return 'stored' end
    arrival = math.max(arrival, entry.arrival + 1)
    charge('chat', entry.bytes)
  end
  if entry.sender == sender then charge('person', entry.bytes) end
  charge('account', entry.bytes)
end
for _, share in ipairs(args.arrival and {} or args.shares) do
  if used[share.of].count > share.count or used[share.of].bytes > share.bytes then return share.of end
end

local row = {chat, int(args.arrival or arrival), args.id, int(#payload), args.heard_at, unpack(people)}
call('ZADD', K.spooled, 0, table.concat(row, '\t'))
call('HSET', K.spool(chat), args.id, payload)
call('PEXPIRE', K.spooled, int(ROW_LIFETIME))
call('PEXPIRE', K.spool(chat), int(PAYLOAD_LIFETIME))
return 'stored'
