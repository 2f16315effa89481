-- Stores one piece of a file: for the attempt that writes the turn or, with no attempt, for a turn
-- that no attempt is on. With `holder`, it goes among the files of that request.
-- Input: holder, turn, ref, chat, arrival, attempt, piece, pieces.
-- Output: 0 if the turn takes no more files.
-- Includes: erasure_marks, jobs, pieces.

local STAGED = 600000
local key, ref = K.files(args.holder or args.turn), args.ref
local t = fields(K.turn(args.turn), 'state', 'attempt', 'lease_until')

if erasure_verdict(args.chat, args.arrival) then
  if not t.state then call('DEL', key) end
  return 0
end
if args.attempt then
  if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt then return 0 end
elseif t.state and (not is_unfinished(t.state) or t.lease_until or has_file(key, ref)) then
  return 0
end

put_piece(key, ref)
if t.state then call('PERSIST', key) else call('PEXPIRE', key, STAGED) end
return 1
