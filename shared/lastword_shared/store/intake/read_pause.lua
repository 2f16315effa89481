-- Reads a chat's pause.
-- Input: chat.
-- Output: its fields in the chat's state with ends_at, or false if the chat is not paused.

local pause = fields(K.state(args.chat), 'paused', 'pause_reason', 'pause_means', 'pause_token',
  'pause_waiting_from', 'pause_answered_by', 'pause_answered_at')
pause.ends_at = call('ZSCORE', K.pause_ends, args.chat) or pause.paused
return pause.paused and named(pause)
