-- Notes that a prompt's copy is up to date, unless a decision has come since the caller looked.
-- Input: turn, place, was_decided, prompt.
-- Output: none.

local is_decided = call('HGET', K.turn(args.turn), 'decision:' .. args.place) ~= false
if args.was_decided or not is_decided then call('ZREM', K.relays, args.prompt) end
