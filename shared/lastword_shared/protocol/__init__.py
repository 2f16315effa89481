"""What the roles say to each other: addresses, events, messages and the turn."""
