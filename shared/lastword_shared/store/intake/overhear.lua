-- Drops the talk of a group that has expired. Then it either keeps one more passage, or returns
-- those that are left. Scores rise strictly, so the order is that in which they were heard.
-- Input: chat, passage, mark, most, author, written_at.
-- Output: the passages, unless one was given.
-- Includes: chat_memory, erasure_marks, person_index, talk.

local key = K.overheard(args.chat)
call('ZREMRANGEBYSCORE', key, 0, int(now - TALK_LIFETIME))
if not args.passage then return call('ZRANGE', key, int(-args.most), -1) end

if args.author and person_erased_at(args.chat, args.author) > args.written_at then return {} end
if was_deleted(args.chat, args.mark) then return {} end
note_person(args.chat, args.author)
note_thread(args.chat, args.mark)
local latest = tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) or 0
call('ZADD', key, 'NX', int(math.max(now, latest + 1)), args.passage)
for _, surplus in ipairs(call('ZRANGE', key, 0, int(-args.most - 1))) do
  call('ZREM', key, surplus)
end
call('PEXPIRE', key, TALK_LIFETIME)
return {}
