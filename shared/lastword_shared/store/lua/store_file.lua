-- Stores a file with a running turn, which it will expire with.
local t = fields(K.turn(args.turn), 'state', 'attempt')
if t.state ~= 'running' or tonumber(t.attempt) ~= args.attempt then return 0 end
call('HSET', K.files(args.turn), args.ref, ARGV[2])
return 1
