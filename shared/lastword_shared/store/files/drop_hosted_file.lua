-- Removes the file of one entry of a hosted chat, which may be 10 MB to free. The entry stays.
-- Input: id, chat.
-- Output: none.
-- Includes: hosted.

drop_file(args.id)
