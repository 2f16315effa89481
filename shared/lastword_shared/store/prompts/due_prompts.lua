-- Lists some of the prompts that have expired, and some that another chat has yet to hear of.
-- Input: count.
-- Output: expired, unrelayed.

return named{
  expired = call('ZRANGEBYSCORE', K.prompts, 0, int(now), 'LIMIT', 0, args.count),
  unrelayed = call('ZRANGE', K.relays, 0, args.count - 1),
}
