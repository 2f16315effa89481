-- Adds a late report to a turn: a fenced worker's write, or a failure that the platform told of
-- afterwards. A delivered turn is reopened, so that its owner takes the report into account.
-- Only a failure names an account, which must be the turn's.
-- Input: turn, report, account.
-- Output: 1 unless the turn is dead or gone, or takes no such failure.
-- Includes: events, turn_state.

local MOST_FAILURES, BYTES_WITH_WHOLE_REASONS, SHORT_REASON = 500, 100000, 200
local turn, key = args.turn, K.turn(args.turn)
local t = fields(key, 'chat', 'state', 'touched', 'accepted_at')
if not t.state or t.state == 'dead' then return 0 end
local touched = cjson.decode(t.touched or '[]')
if args.account then
  if string.match(t.chat, '^[^:]*') ~= args.account or #touched >= MOST_FAILURES then return 0 end
  for _, report in ipairs(touched) do -- A platform may tell of one failure many times.
    if report[3] and report[1] == args.report[1] then return 1 end
  end
  -- Every ack reads all the reports, so long reasons are cut once those are large.
  if #(t.touched or '') > BYTES_WITH_WHOLE_REASONS and #args.report[2] > SHORT_REASON then
    args.report[2] = string.match(string.sub(args.report[2], 1, SHORT_REASON), '^(.*)[^\128-\191]')
  end
end
touched[#touched + 1] = args.report
call('HSET', key, 'touched', cjson.encode(touched))
if t.state == 'delivered' then
  move(turn, 'reopen')
  call('PERSIST', key)
  list_as_open(t.chat, turn, t.accepted_at)
  append_final(t.chat, turn)
end
return 1
