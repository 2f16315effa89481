"""What every kind of tool has in common."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass, field
from typing import Any, Literal

from lastword_producer.backends.builtin.providers.base import ToolSpec
from lastword_producer.backends.builtin.tools.context import ToolOptions
from lastword_shared.model.messages import File

MAX_TOOLS = 128
"""OpenAI refuses a request with more."""
_LONGEST_NAME = 64


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    is_error: bool = False
    files: tuple[File, ...] = ()
    """These go to the chat."""
    for_model: tuple[File, ...] = ()
    """These go to the model. A file may be in both."""
    effect: Literal["known", "unknown", "none"] = "known"
    """It is unknown for a call that began and gave no result, and none for one that never began."""


@dataclass(frozen=True, slots=True)
class OfferedTool:
    spec: ToolSpec
    call: Callable[[dict[str, Any]], Awaitable[ToolResult]]
    options: ToolOptions = field(default_factory=ToolOptions)
    other_names: tuple[str, ...] = ()
    """An MCP tool is also known by its name on its server, with and without the server's name."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.spec.name, *self.other_names)))


def safe_tool_name(name: str, taken: Container[str] = ()) -> str:
    """A name that every provider accepts. Every worker makes the same one, so turns can move."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", safe):
        safe = f"_{safe}"
    if safe in taken or len(safe) > _LONGEST_NAME or not name.isascii():
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        return f"{safe[: _LONGEST_NAME - 9]}_{digest}"
    return safe
