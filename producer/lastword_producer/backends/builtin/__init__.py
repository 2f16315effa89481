"""The built-in agent: a loop over providers and tools."""
