-- Erases a turn that still waits for its time, which frees its key. An entry of `schedules` goes
-- only if it has left the settings.
-- Input: turn, has_left_the_settings.
-- Output: 1 if it did, or the name of the entry that it is.
-- Includes: turn_end.

local turn = args.turn
local t = fields(K.turn(turn), 'state', 'chat', 'setting', 'latest', 'latest_dead')
if t.state ~= 'scheduled' then return 0 end
if t.setting and not args.has_left_the_settings then return t.setting end
-- The next turn with this key may have other files.
for _, firing in ipairs({t.latest, t.latest_dead}) do
  if firing then call('HDEL', K.turn(firing), 'files_from') end
end
-- A firing that is on its way gets a copy of them.
if t.latest and call('ZSCORE', K.open(t.chat), t.latest) and call('EXISTS', K.files(turn)) == 1 then
  call('COPY', K.files(turn), K.files(t.latest))
end
delete_turn(t.chat, turn)
return 1
