"""Reads an MCP server's tools and results, also where it keeps to the protocol only loosely."""

import base64
import json
import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import mcp_types as mcp
from pydantic import TypeAdapter, ValidationError

from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.model.messages import File
from .base import ToolResult
from .schemas import mended

UNREADABLE = "[A part of the result could not be read.]"

_BLOCK = TypeAdapter[mcp.ContentBlock](mcp.ContentBlock)
_WRAPPERS = ("result", "content")
"""Structured data had to be an object, so servers put any other value under such a key."""


class InputWanted(Exception):
    """The server needs answers before it can finish a call. The message holds its questions."""


async def mend(request: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
    """A middleware for the SDK, which refuses a whole list or result over one faulty part."""
    raw = await send(request)
    if request.method == "tools/list":
        named = (tool for tool in as_objects(raw.get("tools")) if as_string(tool.get("name")))
        return raw | {"tools": list(map(_mended_tool, named))}
    if request.method != "tools/call":
        return raw
    if raw.get("resultType") != "input_required":
        return _mended_result(raw)
    if wanted := as_object(raw.get("inputRequests")):
        asked = (as_object(as_object(each).get("params")) for each in wanted.values())
        raise InputWanted(" ".join(as_string(each.get("message")) for each in asked).strip())
    return raw  # The server only wants to be asked again, which the SDK does.


def result_of(tool: str, result: mcp.CallToolResult) -> ToolResult:
    texts = [text for block in result.content if (text := _text(block))]
    files = []
    for block in result.content:
        try:
            if file := _file(tool, block):
                files.append((file, _audience(block)))
        except ValueError:  # Its data is no base64.
            texts.append(UNREADABLE)
    return ToolResult(
        "\n".join(texts),
        result.is_error,
        files=tuple(file for file, audience in files if "user" in audience),
        for_model=tuple(file for file, audience in files if "assistant" in audience),
    )


def _mended_tool(tool: Json) -> Json:
    """Only what a model is shown, which the schema of the tool's results is not."""
    return {
        "name": tool["name"],
        "description": as_string(tool.get("description")) or as_string(tool.get("title")),
        "inputSchema": mended(as_object(tool.get("inputSchema"))),
    }


def _mended_result(raw: Json) -> Json:
    """The structured data becomes one more text, unless the texts have it already."""
    data, content = raw.get("structuredContent"), raw.get("content") or []
    blocks = list(map(_mended_block, content if isinstance(content, list) else [content]))
    texts = [block["text"] for block in blocks if block.get("type") == "text"]
    if data is not None and not _is_among(data, texts):
        blocks.append({"type": "text", "text": json.dumps(data, ensure_ascii=False)})
    rest = {name: raw[name] for name in ("resultType",) if name in raw}
    return rest | {"content": blocks, "isError": raw.get("isError") or False}


def _mended_block(block: Any) -> Json:
    try:
        _BLOCK.validate_python(block, by_name=False)
    except ValidationError:
        text = as_string(block) or as_string(as_object(block).get("text"))
        return {"type": "text", "text": text or UNREADABLE}
    return as_object(block)


def _is_among(data: Any, texts: list[str]) -> bool:
    """Whether one text is the data, or each text is one item of it."""
    values = list(map(_value_of, texts))
    wrapped = [data[key] for key in _WRAPPERS if isinstance(data, dict) and data.keys() == {key}]
    return bool(texts) and any(
        each in (texts, values) or each in texts or each in values for each in (data, *wrapped)
    )


def _value_of(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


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
