"""JSON as servers really send it: fields of any type, and text that is not valid Unicode."""

import json
from typing import Any

import orjson
from pydantic_core import from_json

from lastword_producer.decoding import valid_json
from lastword_producer.providers.failure import Failure, Kind

Json = dict[str, Any]

DECODER = json.JSONDecoder(strict=False)
"""Unlike orjson, it takes half of a surrogate pair, whose other half may be in the next delta."""


def loads(data: bytes) -> Any:
    try:
        return from_json(data)  # It is much faster than DECODER, and as exact with large numbers.
    except ValueError:
        return _loads_leniently(data)


def _loads_leniently(data: bytes) -> Any:
    try:
        return DECODER.decode(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise Failure(Kind.BROKEN, "the server sent malformed JSON") from None


def dumps(body: Json) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError as error:
        raise Failure(Kind.REJECTED, f"the request cannot be written as JSON: {error}") from None


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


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
