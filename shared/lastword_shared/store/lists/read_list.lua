-- Reads on in a sorted set from a position, which need not be in it any more. It looks at `most`
-- members, or until it has found `wanted` that are of these accounts and this sender. Writes nothing.
-- Input: key, after, is_descending, of_chats, accounts, sender, wanted, most.
-- Output: found, with members and scores in turn; and last, the member and the score to go on from,
-- which is false at the end.
-- Includes: requests.

-- Compares by bytes, as a sorted set does. Lua's own < goes by the server's locale.
local function precedes(one, other)
  for i = 1, math.min(#one, #other) do
    local a, b = string.byte(one, i), string.byte(other, i)
    if a ~= b then return a < b end
  end
  return #one < #other
end

-- The rank at which the set divides into what has been read and what has not.
local function boundary(score, id)
  local low, high = call('ZCOUNT', args.key, '-inf', '(' .. score), call('ZCOUNT', args.key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local member = call('ZRANGE', args.key, int(middle), int(middle))[1]
    if precedes(member, id) or (member == id and not args.is_descending) then low = middle + 1 else high = middle end
  end
  return low
end

local function is_wanted(member)
  local chat, turn = member, nil
  if not args.of_chats then
    turn = string.match(member, '(%w+)%-?%d*$') -- A job has a prefix, and a prompt a suffix.
    chat = turn and call('HGET', K.turn(turn), 'chat')
  end
  if not chat or (args.accounts and not args.accounts[string.match(chat, '^[^:]*')]) then return false end
  return not args.sender or request_fields(turn, 'sender').sender == args.sender
end

local size = call('ZCARD', args.key)
local from = args.after and boundary(unpack(args.after)) or (args.is_descending and size or 0)
local left = args.is_descending and from or size - from
local count = math.min(left, args.most)
local first = args.is_descending and from - count or from
local batch = count > 0 and call('ZRANGE', args.key, int(first), int(first + count - 1), 'WITHSCORES') or {}

local found, last = {}, false
for seen = 1, count do
  local place = args.is_descending and count + 1 - seen or seen
  local member, score = batch[2 * place - 1], batch[2 * place]
  last = seen < left and {member, score}
  if is_wanted(member) then
    found[#found + 1] = member
    found[#found + 1] = score
    if #found == 2 * args.wanted then break end
  end
end
return named{found = found, last = last}
