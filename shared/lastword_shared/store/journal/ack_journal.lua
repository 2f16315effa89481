-- Acks some of a sink's entries, and notes from where it still needs the journal, or its trouble.
-- With nothing pending, it needs the journal from `unread_from`.
-- Input: sink, token, acks, positions, unread_from, error.
-- Output: acks, with how many this worker has made. It is false if this worker no longer serves the sink.
-- Includes: sinks.

if not serves(args.sink, args.token, args.acks) then return false end
if args.positions then call('XACK', K.journal, args.sink, unpack(args.positions)) end
local unread_from = args.positions and oldest_pending(args.sink) or args.unread_from
set_fields(K.sink(args.sink), {unread_from = unread_from, error = args.error}, '')
return named{acks = call('HINCRBY', K.sink(args.sink), 'acks', 1)}
