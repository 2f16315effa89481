"""What every kind of tool has in common: its name, and a result that is masked and bounded."""

import hashlib
import logging
import re
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lastword_producer.backends.model_request import ToolSpec
from lastword_shared.model.messages import File
from lastword_shared.model.offers import Link, Offers
from lastword_shared.platform.file_types import PICTURE_TYPES, safe_name, true_mime, why_unsendable
from lastword_shared.settings import Limits
from .context import ToolOptions

log = logging.getLogger(__name__)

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
    offers: Offers = field(default_factory=Offers)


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


def masked(mask: Callable[[str], str], result: ToolResult) -> ToolResult:
    """The result without lastword's own secrets. It comes first, as a cut could split one."""
    files = {id(file): _masked_file(mask, file) for file in (*result.files, *result.for_model)}
    return replace(
        result,
        text=mask(result.text),
        files=tuple(files[id(file)] for file in result.files),
        for_model=tuple(files[id(file)] for file in result.for_model),
        offers=_without_secrets(mask, result.offers),
    )


def within(limits: Limits, result: ToolResult) -> ToolResult:
    # A lone surrogate, as in a file name that is not UTF-8, could be neither stored nor sent.
    text = result.text[: limits.tool_result_chars].encode(errors="replace").decode()
    lines = [text] if text.strip() else []
    if len(result.text) > len(text):
        lines.append(f"[Cut: the first {len(text):,} of {len(result.text):,} characters.]")
    files = []
    for file in result.files[: limits.files_per_turn]:
        name = safe_name(file)
        if problem := why_unsendable(file, limits):
            lines.append(f"[The file {name} was not sent: {problem}.]")
        else:
            lines.append(f"[The file {name} goes to the user after your answer.]")
            files.append(File(name, bytes(file.data), true_mime(file)))
    if len(result.files) > limits.files_per_turn:
        lines.append(f"[No more were sent: the limit is {limits.files_per_turn} files.]")
    for_model = [
        File(safe_name(file), bytes(file.data), true_mime(file))
        for file in result.for_model[: limits.files_per_turn]
        if not why_unsendable(file, limits)
    ]
    if unseen := len(result.for_model) - len(for_model):
        lines.append(f"[Files that are empty or over a limit, and not shown to you: {unseen}.]")
    is_error = result.is_error or len(files) < len(result.files)
    nothing = "[The tool returned only files.]" if for_model else "[The tool returned nothing.]"
    text = "\n".join(lines) or nothing
    return ToolResult(text, is_error, tuple(files), tuple(for_model), result.effect, result.offers)


def is_image(file: File) -> bool:
    return true_mime(file) in PICTURE_TYPES


def _without_secrets(mask: Callable[[str], str], offers: Offers) -> Offers:
    """A masked link would lead nowhere, so an offer with a secret is left out."""
    kept = replace(
        offers,
        links=tuple(
            link for link in offers.links if Link(mask(link.label), mask(link.url)) == link
        ),
        suggestions=tuple(each for each in offers.suggestions if mask(each) == each),
    )
    if kept != offers:
        log.warning("left out an offer of a tool, since it holds a secret")
    return kept


def _masked_file(mask: Callable[[str], str], file: File) -> File:
    """Only a text is changed, since a mask would damage any other format."""
    data = file.data
    if isinstance(data, bytes | bytearray) and b"\0" not in data and not data.startswith(b"%PDF"):
        data = mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return replace(file, name=mask(str(file.name)), data=data)
