"""The journal of facts, and how its sinks read it."""
