-- Takes those off the index of people who have not asked within the retention.
drop_until(K.people, int(now - RETENTION))
