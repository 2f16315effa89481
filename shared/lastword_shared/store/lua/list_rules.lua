-- Lists an account's rules of access: each id, and then its score.
return call('ZRANGE', K.access(args.account), 0, -1, 'WITHSCORES')
