-- Reads a turn with its request.
-- Input: turn.
-- Output: turn, request.
-- Includes: requests.

return named{turn = call('HGETALL', K.turn(args.turn)), request = call('HGETALL', K.request(request_of(args.turn)))}
