"""A chat while it is delivered: its lease, its budgets and its acks."""
