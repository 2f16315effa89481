-- Stores one piece of a file: for the attempt that writes the turn or, with no attempt, for a turn
-- that no attempt is on. Returns 0 if the turn takes no more files. See files.py for the fields.
-- include lib_late
local STAGED = 600000
local key, ref = K.files(args.turn), args.ref
local t = fields(K.turn(args.turn), 'state', 'attempt', 'lease_until')

local function is_stored()
  return call('HGET', key, ref .. ':pieces') or call('HGET', key, ref)
end

if meets_erasure(args.chat, args.arrival) then
  if not t.state then call('DEL', key) end
  return 0
end
if args.attempt then
  if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt then return 0 end
elseif t.state and (not unfinished(t.state) or t.lease_until or is_stored()) then
  return 0
end

if args.pieces == 1 then
  call('HSET', key, ref, ARGV[2])
else
  call('HSET', key, ref .. ':' .. args.piece, ARGV[2])
  if args.piece + 1 == args.pieces then
    call('HSET', key, ref .. ':pieces', args.pieces, 'in pieces', 1)
    call('HDEL', key, ref) -- An earlier attempt may have stored a small file under this ref.
  end
end
if t.state then keep_files(args.turn) else call('PEXPIRE', key, STAGED) end
return 1
