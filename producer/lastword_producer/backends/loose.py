"""JSON as servers really send it: fields of any type, and text that is not valid Unicode."""

from typing import Any

import orjson
from pydantic_core import from_json

from lastword_shared.codec import DECODER, Json, as_string
from lastword_shared.decoding import valid_json
from .failures import Failure, FailureKind, broken


def loads(data: bytes) -> Any:
    try:
        return from_json(data)  # It is much faster than DECODER, and as exact with large numbers.
    except ValueError:
        return _loads_leniently(data)


def _loads_leniently(data: bytes) -> Any:
    try:
        return DECODER.decode(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise broken("the server sent malformed JSON") from None


def dumps(body: Json) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError as error:
        raise Failure(
            FailureKind.REJECTED, f"the request cannot be written as JSON: {error}"
        ) from None


def as_count(value: Any) -> int:
    return value if isinstance(value, int) and 0 < value < 2**53 else 0


def as_text(value: Any) -> str:
    """A string, or the text of a part or a list of parts."""
    if isinstance(value, str):
        return value
    parts = value if isinstance(value, list) else [value]
    return "".join(
        as_string(part.get("text") if isinstance(part, dict) else part) for part in parts
    )


def as_arguments(value: Any) -> str:
    """Tool arguments as JSON text, though some servers send the object itself."""
    return valid_json(value) if value and isinstance(value, dict | list) else as_string(value)


def arguments_object(arguments: str) -> Json | None:
    """The object that `arguments` spells, unless it is malformed."""
    try:
        value = orjson.loads(arguments)
        orjson.dumps(value)  # orjson reads deeper nesting than it can write
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return value if isinstance(value, dict) else None
