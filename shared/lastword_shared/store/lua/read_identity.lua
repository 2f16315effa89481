-- Returns the identity of the account that has or had a name, as JSON, or false. An account that
-- was stored without one has it in its record.
local name = args.name
local stored = call('GET', K.identity(name))
if stored then return stored end
local is_json, record = pcall(cjson.decode, call('GET', K.account(name)) or '')
if is_json then
  return cjson.encode({origin = 'run time', platform = record.platform, bot = record.bot, agent = record.agent})
end
return call('EXISTS', K.removed(name)) == 1 and '{"origin":"removed"}'
