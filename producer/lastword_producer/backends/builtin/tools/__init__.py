"""The built-in agent's tools: Python functions, and the tools of MCP servers."""
