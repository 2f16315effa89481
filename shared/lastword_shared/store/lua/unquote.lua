-- Replaces a turn's question with one that quotes less, unless it has changed since it was read.
local key = K.turn(args.turn)
if call('HGET', key, 'message') ~= ARGV[2] then return 0 end
call('HSET', key, 'message', ARGV[3], 'question', ARGV[4])
return 1
