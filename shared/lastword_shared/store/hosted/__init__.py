"""Web chats, which have no server but Redis, and the passes that open them."""
