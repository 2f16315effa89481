"""An MCP server on the official SDK. Run as a script, it serves stdio."""

import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp_types import Annotations, EmbeddedResource, ImageContent, TextResourceContents
from pydantic import BaseModel


class Date(BaseModel):
    day: str


def ask_for_the_day():
    return Elicit("Which day?", Date)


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
        return [
            Image(data=b"x" * size, format="png"),
            EmbeddedResource(resource=notes, annotations=Annotations(audience=["user"])),
        ]

    @server.tool()
    def read():
        file = TextResourceContents(uri="file:///srv/config.txt", text="A file that was only read.")
        private = Annotations(audience=["assistant"])
        image = ImageContent(data="cG5n", mime_type="image/png", annotations=private)
        return [EmbeddedResource(resource=file), image]

    @server.tool()
    def book(date: Annotated[Date, Resolve(ask_for_the_day)]) -> str:
        return f"Booked for {date.day}."

    @server.tool()
    async def rebook(context: Context) -> str:
        return str(await context.elicit("Which day?", Date))

    return server


if __name__ == "__main__":
    build().run()
