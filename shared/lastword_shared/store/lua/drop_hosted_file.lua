-- Removes the file of one entry of a hosted chat, which may be 10 MB to free. The entry stays.
-- Input: chat, id.
-- include lib_hosted
drop_file(args.id)
return 1
