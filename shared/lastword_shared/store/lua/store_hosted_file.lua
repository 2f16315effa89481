-- Stores one piece of an entry's file, and makes room for the file. A file is never replaced once
-- its entry is there. Returns 0 if no more pieces are needed.
-- include lib_hosted
local id = args.id
if call('ZSCORE', order, id) then return 0 end
if args.piece == 0 then
  drop_file(id)
  trim_files(args.room - args.size)
  call('ZADD', files, int(now), id)
  call('HSET', pieces, id .. ':pieces', args.pieces, id .. ':size', args.size)
elseif not call('ZSCORE', files, id) then
  return 0
end
call('HSET', pieces, id .. ':' .. args.piece, ARGV[2])
for _, key in ipairs({files, pieces}) do call('PEXPIRE', key, RETENTION) end
return 1
