-- Erases a part of one chat. The open turns and the lease go first, which fences the chat's
-- producers and its owner.
-- Input: chat.
-- Output: how many turns that was, and is_done once nothing is left.
-- Includes: events, paging, turn_end.

local TURNS = 100
local chat = args.chat
local only_person = call('HGET', K.state(chat), 'only_person')
for _, key in ipairs({K.state, K.inbox, K.history, K.overheard, K.threaded, K.parked, K.asking, K.missed}) do call('DEL', key(chat)) end
for _, key in ipairs({K.passes, K.hosted, K.hosted_order, K.hosted_changes, K.hosted_files}) do call('DEL', key(chat)) end
for _, list in ipairs({K.due, K.paused, K.pause_ends}) do call('ZREM', list, chat) end
if only_person then -- It stays to the last, so that an interrupted erasure still knows whose chat it is.
  call('HSET', K.state(chat), 'only_person', only_person)
  call('PEXPIRE', K.state(chat), RETENTION)
end
if call('DEL', K.hosted_pieces(chat)) == 1 then return named{turns = 0, is_done = false} end -- It may be 100 MB to free.

local turns, room = 0, TURNS
for _, list in ipairs({K.open(chat), K.upcoming(chat), K.turns(chat)}) do
  for _, turn in ipairs(call('ZRANGE', list, 0, TURNS - 1)) do
    local existed, had_files = delete_turn(chat, turn)
    turns = turns + (existed and 1 or 0)
    room = had_files and 0 or room - 1 -- Files may be 100 MB to free.
    if room <= 0 then return named{turns = turns, is_done = false} end
  end
end

if drop_until(K.seen(chat), '+inf') or trim_events(chat, now) then return named{turns = turns, is_done = false} end
call('DEL', K.events(chat), K.state(chat))
for _, worker in ipairs(call('ZRANGE', K.workers, 0, -1)) do
  call('LREM', K.bell(string.match(worker, ' (.*)')), 0, chat)
end
return named{turns = turns, is_done = true}
