-- Takes those off the index of people who have not asked within the retention.
-- Input: none.
-- Output: none.
-- Includes: paging.

drop_until(K.people, int(now - RETENTION))
