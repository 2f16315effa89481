-- Rings the bells that scripts in this primary's shards have asked for. See bells.py.
-- Input: rings.
-- Output: none.

for _, rung in ipairs(args.rings) do
  local bell, message = PREFIX .. rung[1], rung[2]
  if not call('LPOS', bell, message, 'MAXLEN', 100) then call('RPUSH', bell, message) end
  call('PEXPIRE', bell, 10000)
end
