"""How questions get in: each account's source, the pipeline behind it, and the role."""
