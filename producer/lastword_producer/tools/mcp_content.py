"""MCP's tools and results, in our terms."""

import base64
import json
import mimetypes
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import mcp_types as mcp

from lastword_producer.providers.base import ToolSpec
from lastword_producer.tools.base import ToolResult
from lastword_shared.protocol.messages import File

_BRANCHES = ("allOf", "anyOf", "oneOf")


def spec_of(server: str, tool: mcp.Tool) -> ToolSpec:
    """The server's name is always in front, so that a name does not depend on who else is up."""
    description = tool.description or tool.title or ""
    return ToolSpec(f"{server}__{tool.name}", description, _plain_object(tool.input_schema))


def _plain_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse the whole request if one tool's schema branches at the top."""
    branches = [branch for key in _BRANCHES for branch in schema.get(key) or ()]
    properties = {
        name: value
        for part in (*branches, schema)
        if isinstance(part, dict)
        for name, value in (part.get("properties") or {}).items()
    }
    kept = {key: value for key, value in schema.items() if key not in (*_BRANCHES, "enum", "not")}
    return kept | {"type": "object", "properties": properties}


def result_of(tool: str, result: mcp.CallToolResult) -> ToolResult:
    texts = [text for block in result.content if (text := _text(block))]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    files = (file for block in result.content if (file := _file(tool, block)))
    return ToolResult("\n".join(texts), result.is_error, tuple(files))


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
    if block.annotations and block.annotations.audience == ["assistant"]:
        return None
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
