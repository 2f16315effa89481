-- A file in a hash: its pieces in base64 are `NAME:0`, `NAME:1` and so on, and `NAME:pieces`, which
-- is written last, counts them. See files.py.

local function has_file(key, name)
  return call('HGET', key, name .. ':pieces') ~= false
end

-- Stores ARGV[2] as the piece that `args` names.
local function put_piece(key, name)
  call('HSET', key, name .. ':' .. args.piece, ARGV[2])
  if args.piece + 1 == args.pieces then call('HSET', key, name .. ':pieces', args.pieces) end
end

-- Removes a file, even if its last pieces never came.
local function drop_pieces(key, name)
  call('HDEL', key, name .. ':pieces')
  local piece = 0
  while call('HDEL', key, name .. ':' .. piece) == 1 do piece = piece + 1 end
end
