"""How questions get in: one source for each platform, and the HTTP API."""
