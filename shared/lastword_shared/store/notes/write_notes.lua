-- Replaces or deletes some notes, if those in `expected` have these digests. An empty digest expects
-- no note. One whose chat or person was erased while it was on its way is deleted instead.
-- A change has a name and, to store a note, its fields, lifetime, age and form, which is the field
-- for its value. From ARGV[2] on, each change has its value. Marks are slow to make, so it
-- asks for those of fingerprint_notes.lua, and only if anything was erased meanwhile.
-- Input: expected, changes, marks.
-- Output: 1 if it made the changes, 0 if a digest differs, or 'needs marks'.
-- Includes: erasure_marks.

for name, digest in pairs(args.expected) do
  if (call('HGET', K.note(name), 'digest') or '') ~= digest then return 0 end
end

local last_erasure = tonumber(call('ZRANGE', K.erasures, -1, -1, 'WITHSCORES')[2]) or 0
for _, change in ipairs(args.marks and {} or args.changes) do
  if change.fields and last_erasure >= now - change.age then return 'needs marks' end
end

for index, change in ipairs(args.changes) do
  local key = K.note(change.name)
  call('DEL', key)
  if change.fields and not (args.marks and marked_at(args.marks[index]) >= now - change.age) then
    change.fields[change.form] = ARGV[index + 1]
    set_fields(key, change.fields)
    if change.lifetime > 0 then call('PEXPIRE', key, int(change.lifetime)) end
  end
end
return 1
