-- Returns 1 while a turn of this shard is trying a provider again, and has had no answer.
-- include lib_probe
local probe, answering = live_probe(K.provider(args.provider))
return probe and not answering and 1 or 0
