-- Lists a part of the index of people, with when each last asked: the latest, or a page from a
-- time.
-- Input: latest, since, skip, page.
-- Output: members and their scores, in turn.

if args.latest then return call('ZRANGE', K.people, int(-args.latest), -1, 'WITHSCORES') end
return call('ZRANGEBYSCORE', K.people, int(args.since), '+inf', 'WITHSCORES', 'LIMIT', int(args.skip), int(args.page))
