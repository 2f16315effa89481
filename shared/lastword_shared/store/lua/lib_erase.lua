-- Deletes a turn in any state, and takes it off every list. That fences its producer.
-- Returns whether it existed, and whether it had files.
local function erase_turn(chat, turn)
  for place = 0, (tonumber(call('HGET', K.turn(turn), 'prompts')) or 0) - 1 do
    for _, key in ipairs({K.prompts, K.relays, K.asking(chat)}) do call('ZREM', key, turn .. '-' .. place) end
  end
  dequeue(turn)
  for _, key in ipairs({K.open(chat), K.turns(chat), K.upcoming(chat)}) do call('ZREM', key, turn) end
  for _, key in ipairs({K.unacked, K.finals, K.dead, K.failed, K.scheduled, K.tainted}) do call('ZREM', key, turn) end
  return call('DEL', K.turn(turn)) == 1, call('DEL', K.files(turn)) == 1
end
