-- Takes in what was found of some counted files. One that is still being written stays as it is.
-- Input: ids, ends, are_written, account.
-- Output: a row for each of them that is still counted.
-- Includes: quota.

local left = {}
for _, id in ipairs(args.ids) do
  local file, ends_in = read_counted(id), args.ends[id]
  if file and args.are_written then
    file.reserved_until = 0
    write_counted(id, file)
  end
  if file and ends_in and file.reserved_until <= now then
    if ends_in > 0 then
      call('ZADD', ends, int(now + ends_in), id)
    else
      uncount(id, file)
      file = nil
    end
  end
  if file then table.insert(left, as_row(id, file)) end
end
return left
