-- Lists some of the prompts that have expired, and some that another chat has yet to hear of.
return {
  call('ZRANGEBYSCORE', K.prompts, 0, int(now), 'LIMIT', 0, args.count),
  call('ZRANGE', K.relays, 0, args.count - 1),
}
