-- Notes that someone follows these chats, so that their writers hold no text back for a while.
for _, chat in ipairs(args.chats) do
  if call('EXISTS', K.state(chat)) == 1 then call('HSET', K.state(chat), 'followed_until', int(now + LEASE)) end
end
return 1
