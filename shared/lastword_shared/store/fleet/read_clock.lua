-- Tells the time by the clock of Redis.
-- Input: none.
-- Output: the time.

return now
