"""What the roles say to each other: events, the turn, requests, prompts and notices. No I/O."""

ALL_ROLES = ("ingress", "agent", "delivery", "watchdog")
