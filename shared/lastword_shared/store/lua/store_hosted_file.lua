-- Stores one piece of an entry's file, and makes room for the file. A file is never replaced once
-- its entry is there, and none is kept whose author was erased since it was heard.
-- Input: chat, id, piece, pieces, size, room, perhaps author and age, and the piece as ARGV[2].
-- Output: whether more pieces are needed, and the ids of the entries whose files it removed.
-- include lib_hosted
local id = args.id
if call('ZSCORE', order, id) then return {0, dropped} end
if is_erased_since(chat, args.author, args.age) then
  drop_file(id)
  return {0, dropped}
end

if args.piece == 0 then
  drop_pieces(id)
  call('ZREM', files, id)
  trim_files(args.room - args.size)
  call('ZADD', files, int(now), id)
  call('HSET', pieces, id .. ':pieces', args.pieces, id .. ':size', args.size)
  if args.author then
    call('HSET', pieces, id .. ':author', args.author)
    note_person(chat, args.author)
  end
elseif not call('ZSCORE', files, id) then
  return {0, dropped}
end
call('HSET', pieces, id .. ':' .. args.piece, ARGV[2])
for _, key in ipairs({files, pieces}) do call('PEXPIRE', key, RETENTION) end
return {1, dropped}
