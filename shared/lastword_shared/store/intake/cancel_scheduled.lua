-- Erases a turn that still waits for its time, which frees its key.
-- Input: turn.
-- Output: 1 if it did.
-- Includes: turn_end.

local turn = args.turn
local t = fields(K.turn(turn), 'state', 'chat')
if t.state ~= 'scheduled' then return 0 end
delete_turn(t.chat, turn)
return 1
