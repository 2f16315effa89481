"""What producers and workers agree on: events, addresses, settings and the Redis store."""
