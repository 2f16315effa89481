-- Lists the live workers, each as its role and its name.
return call('ZRANGEBYSCORE', K.workers, int(now), '+inf')
