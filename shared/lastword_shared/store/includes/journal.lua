-- How a script enters a fact in the journal and in the log. See model/journal.py.

local MOST_UNLOGGED = 2000 -- While no watchdog runs, a shard keeps this many lines for its log.

-- The stream exists only while there is a sink.
local function has_sinks()
  return call('EXISTS', K.journal) == 1
end

-- Appends an entry, if there is a sink. `facts` has ids and never words. Its `key` tells the entry
-- from others of the same kind, chat and turn.
local function journal(kind, chat, facts)
  if not has_sinks() then return end
  local words = {'type', kind, 'chat', chat}
  local function add(name, value)
    if value and value ~= '' then words[#words + 1], words[#words + 2] = name, value end
  end
  for name, value in pairs(facts) do add(name, value) end
  add('accepted_at', facts.turn and call('HGET', K.turn(facts.turn), 'accepted_at'))
  call('XADD', K.journal, '*', unpack(words))
end

-- Journals a decision or an operator's action, and leaves its line for the watchdog's log, since
-- a command has no log that lasts. `by` is `ACCOUNT:PERSON`, which only the line gets.
local function audit(kind, chat, facts, by)
  journal(kind, chat, facts)
  facts.type, facts.chat, facts.by, facts.at, facts.key = kind, chat, by, int(now), nil
  call('RPUSH', K.unlogged, cjson.encode(facts))
  call('LTRIM', K.unlogged, -MOST_UNLOGGED, -1)
  call('PEXPIRE', K.unlogged, RETENTION)
end

-- How long a settled turn stays at most, and so whatever leads an erasure to it. It is longer than
-- the retention only for a sink that has yet to read the turn.
local function longest_stay()
  return math.max(RETENTION, tonumber(call('GET', K.journal_bound)) or 0)
end
