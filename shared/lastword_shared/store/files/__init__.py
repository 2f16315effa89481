"""The files of turns and of web chats, and the quota on them."""
