-- Lists the entries of a hosted chat that have a file.
-- Input: chat.
-- Output: entry and age for each.

local found, rows = call('ZRANGE', K.hosted_files(args.chat), 0, -1, 'WITHSCORES'), {}
for i = 1, #found, 2 do table.insert(rows, named{entry = found[i], age = now - tonumber(found[i + 1])}) end
return rows
