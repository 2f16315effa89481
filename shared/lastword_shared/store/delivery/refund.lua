-- Gives an account's budgets back what a call was charged that its own chat then held back.
-- Input: budgets.
-- Output: none.

for _, budget in ipairs(args.budgets) do
  local key = K.budget(budget[1])
  local full_at = (tonumber(call('GET', key)) or 0) - budget[2]
  if full_at > now then
    call('SET', key, string.format('%.3f', full_at), 'PX', int(full_at - now + 1))
  else
    call('DEL', key)
  end
end
