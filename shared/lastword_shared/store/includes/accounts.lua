-- Tells every process that an account has changed. A revision starts from the clock, so one that
-- a failover has lost is not used again.
local function next_revision()
  local revision = int(math.max(now, (tonumber(call('GET', K.revision)) or 0) + 1))
  call('SET', K.revision, revision)
  return revision
end

-- The keys that say who may ask on an account, and who was refused or ignored.
local function keys_of_people(account)
  return {K.access(account), K.refused(account), K.refusals(account), K.ignored(account), K.unaddressed(account)}
end
