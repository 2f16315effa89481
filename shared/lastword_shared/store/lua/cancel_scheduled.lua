-- Erases a turn that still waits for its time, which frees its key. Returns 1 if it did.
local turn = args.turn
local t = fields(K.turn(turn), 'state', 'chat')
if t.state ~= 'scheduled' then return 0 end
call('ZREM', K.scheduled, turn)
call('ZREM', K.upcoming(t.chat), turn)
call('DEL', K.turn(turn), K.files(turn))
return 1
