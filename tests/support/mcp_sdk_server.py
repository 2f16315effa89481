"""An MCP server on the official SDK. Run as a script, it serves stdio."""

import os

from mcp.server.mcpserver import Image, MCPServer
from mcp_types import EmbeddedResource, TextResourceContents


def build():
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool(name="math.add")
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def variables() -> str:
        return " ".join(os.environ.values())

    @server.tool()
    def chart(size: int):
        notes = TextResourceContents(uri="file:///srv/my%20notes.md", text="# Notes")
        return [Image(data=b"x" * size, format="png"), EmbeddedResource(resource=notes)]

    return server


if __name__ == "__main__":
    build().run()
