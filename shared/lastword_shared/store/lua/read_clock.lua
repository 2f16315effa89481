-- Tells the time by the clock of Redis.
return now
