-- Turns a file that is a single field into pieces of `size` characters.
-- Input: turn, ref, size.
-- Output: 1 if there is such a file, in either form.
-- Includes: pieces.

local key = K.files(args.turn)
local whole = call('HGET', key, args.ref)
if not whole then return has_file(key, args.ref) and 1 or 0 end
local count = math.max(1, math.ceil(#whole / args.size))
for piece = 0, count - 1 do
  call('HSET', key, args.ref .. ':' .. piece, string.sub(whole, piece * args.size + 1, (piece + 1) * args.size))
end
call('HSET', key, args.ref .. ':pieces', count)
call('HDEL', key, args.ref)
return 1
