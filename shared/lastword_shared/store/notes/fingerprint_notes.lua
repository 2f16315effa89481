-- Finds the marks of erasures under which some notes would fall.
-- Input: subjects.
-- Output: the marks of each subject, which is a chat and perhaps a person.
-- Includes: erasure_marks.

local marks = {}
for index, subject in ipairs(args.subjects) do marks[index] = marks_of(subject[1], subject[2]) end
return marks
