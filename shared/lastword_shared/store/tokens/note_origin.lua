-- Notes which token began a turn, if the turn exists.
-- Input: turn, token.
-- Output: nothing.

if call('HGET', K.turn(args.turn), 'state') then call('HSETNX', K.turn(args.turn), 'begun_by', args.token) end
