"""MCP's tools and results, in our terms."""

import base64
import json
import mimetypes
from pathlib import PurePosixPath
from urllib.parse import unquote

import mcp_types as mcp

from lastword_producer.providers.base import ToolSpec
from lastword_producer.tools.base import ToolResult
from lastword_producer.tools.schemas import mended
from lastword_shared.protocol.messages import File


def spec_of(server: str, tool: mcp.Tool) -> ToolSpec:
    """The server's name is always in front, so that a name does not depend on who else is up."""
    description = tool.description or tool.title or ""
    return ToolSpec(f"{server}__{tool.name}", description, mended(tool.input_schema))


def result_of(tool: str, result: mcp.CallToolResult) -> ToolResult:
    texts = [text for block in result.content if (text := _text(block))]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    files = [(file, _audience(block)) for block in result.content if (file := _file(tool, block))]
    return ToolResult(
        "\n".join(texts),
        result.is_error,
        files=tuple(file for file, audience in files if "user" in audience),
        for_model=tuple(file for file, audience in files if "assistant" in audience),
    )


def _audience(block: mcp.ContentBlock) -> set[str]:
    """Who gets a block as a file. The model reads a text resource in the result itself."""
    marked = {*((block.annotations and block.annotations.audience) or ())}
    if _text(block) is not None:
        return marked - {"assistant"}
    return marked or ({"user", "assistant"} if isinstance(block, mcp.ImageContent) else {"user"})


def _text(block: mcp.ContentBlock) -> str | None:
    match block:
        case mcp.TextContent():
            return block.text
        case mcp.EmbeddedResource(resource=mcp.TextResourceContents() as resource):
            return resource.text
        case mcp.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return None


def _file(tool: str, block: mcp.ContentBlock) -> File | None:
    match block:
        case mcp.ImageContent() | mcp.AudioContent():
            return _named(tool, base64.b64decode(block.data), block.mime_type)
        case mcp.EmbeddedResource(resource=resource):
            name = PurePosixPath(unquote(resource.uri.partition("?")[0])).name or tool
            if isinstance(resource, mcp.TextResourceContents):
                return _named(name, resource.text.encode(), resource.mime_type or "text/plain")
            mime = resource.mime_type or "application/octet-stream"
            return _named(name, base64.b64decode(resource.blob), mime)
        case _:
            return None


def _named(name: str, data: bytes, mime: str) -> File:
    suffix = "" if PurePosixPath(name).suffix else mimetypes.guess_extension(mime) or ""
    return File(name + suffix, data, mime)
