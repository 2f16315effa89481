-- Stores one piece of an entry's file, and makes room for the file. A file is never replaced once
-- its entry is there, and none is kept whose author was erased since it was heard.
-- Input: id, author, age, piece, room, size, chat, pieces.
-- Output: needs_more, and the entries whose files it dropped.
-- Includes: erasure_marks, hosted, person_index, pieces.

local id = args.id
local function reply(needs_more)
  return named{needs_more = needs_more, dropped = dropped}
end

if call('ZSCORE', order, id) then return reply(false) end
if is_erased_since(chat, args.author, args.age) then
  drop_file(id)
  return reply(false)
end

if args.piece == 0 then
  drop_bytes(id)
  call('ZREM', files, id)
  trim_files(args.room - args.size)
  call('ZADD', files, int(now), id)
  call('HSET', pieces, id .. ':size', args.size)
  if args.author then
    call('HSET', pieces, id .. ':author', args.author)
    note_person(chat, args.author)
  end
elseif not call('ZSCORE', files, id) then
  return reply(false)
end
put_piece(pieces, id)
for _, key in ipairs({files, pieces}) do call('PEXPIRE', key, RETENTION) end
return reply(true)
