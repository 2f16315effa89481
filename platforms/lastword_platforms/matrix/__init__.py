"""Matrix, through the client-server API of the bot's homeserver."""
