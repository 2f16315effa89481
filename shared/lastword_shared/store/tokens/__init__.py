"""The tokens of the HTTP API, and which turns each has begun."""
