-- Lists the live workers, each as its role and its name.
-- Input: none.
-- Output: the entries.

return call('ZRANGEBYSCORE', K.workers, int(now), '+inf')
