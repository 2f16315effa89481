-- Whether the missed turns that were handed to a turn's question held a person's words. It still
-- knows once those turns are gone.
-- Input: turn, person.
-- Output: 1, or false.
-- Includes: erasure_marks, requests.

local people = ' ' .. (request_fields(args.turn, 'missed_people').missed_people or '') .. ' '
return string.find(people, ' ' .. fingerprint(args.person) .. ' ', 1, true) ~= nil
