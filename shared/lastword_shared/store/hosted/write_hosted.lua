-- Adds, replaces or removes one entry of a hosted chat. Adding one that exists changes nothing.
-- Input: id, action, age, author, turn, most, chat.
-- Output: 1 if the entry existed.
-- Includes: erasure_marks, hosted, person_index.

local id = args.id
local existed = call('ZSCORE', order, id) and 1 or 0
if (args.action == 'add') == (existed == 1) then return existed end

-- An erasure fences the chat's owner, but cannot call back what that is writing.
local age = args.age or not args.author and call('EXISTS', K.open(chat)) == 0 and LEASE or nil
if args.action == 'add' and is_erased_since(chat, args.author, age) then
  drop_file(id)
  return 0
end
if args.turn and call('ZSCORE', K.seen(chat), args.turn) and call('EXISTS', K.turn(args.turn)) == 0 then
  drop_file(id)
  return 0
end
if args.action == 'remove' then
  drop_entry(id)
else
  local revision = next_revision()
  call('HSET', entries, id, ARGV[2])
  call('HSETNX', entries, ':removal', revision)
  call('ZADD', changes, revision, id)
  if args.action == 'add' then
    call('ZADD', order, revision, id)
    if args.author then call('HSET', entries, id .. ':author', args.author) end
    if args.turn then call('HSET', entries, id .. ':turn', args.turn) end
    note_asker(chat, args.author, true)
    for _, old in ipairs(call('ZRANGE', order, 0, -args.most - 1)) do drop_entry(old) end
    for _, old in ipairs(call('ZRANGEBYSCORE', order, 0, int((now - RETENTION) * 1000))) do drop_entry(old) end
    trim_files(math.huge)
  end
end
announce()
return existed
