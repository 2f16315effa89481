-- Stores a person's rating of a turn, and journals it if it is new or changed. The turn keeps only
-- a fingerprint of who that was, and how often they have rated it.
-- Input: chat, turn, person, rating, age.
-- Output: 1 if it counted, 0 if it changed nothing, and false if the turn is gone.
-- Includes: erasure_marks, journal.

local MOST_RATERS = 500
local MOST_CHANGES = 20
local chat, key = args.chat, K.turn(args.turn)
if call('EXISTS', key) == 0 or is_erased_since(chat, args.person, args.age) then return false end

local rater = fingerprint(args.turn .. '\t' .. args.person)
local before, changes = string.match(call('HGET', key, 'rating:' .. rater) or ' 0', '(%a*) (%d+)')
changes = tonumber(changes) + 1
if before == args.rating or changes > MOST_CHANGES then return 0 end
if changes == 1 and call('HINCRBY', key, 'raters', 1) > MOST_RATERS then return 0 end

call('HSET', key, 'rating:' .. rater, args.rating .. ' ' .. changes)
journal('feedback.given', chat, {turn = args.turn, key = rater .. ' ' .. changes, person = args.person, rating = args.rating})
return 1
