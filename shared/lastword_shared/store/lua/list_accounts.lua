-- Lists the accounts that were added at run time, each followed by the revision of its last change.
return call('ZRANGE', K.accounts, 0, -1, 'WITHSCORES')
