"""JSON: dataclasses to it and back, and values of any type as servers really send them.

Fields that a reader does not know are skipped.
"""

import json
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")
Json = dict[str, Any]


def dump(value: object) -> str:
    return orjson.dumps(value).decode()


def load(kind: type[T], text: str) -> T:
    return convert(kind, orjson.loads(text))


def convert(kind: type[T], value: object) -> T:
    converted: T = _adapter(kind).validate_python([value])[0]  # type: ignore[arg-type]
    return converted


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Stored values hold message text, which must not reach a log inside an error. A bare
    # dataclass takes no config, so it is read as a list of one.
    return TypeAdapter(list[kind], config=ConfigDict(hide_input_in_errors=True))


DECODER = json.JSONDecoder(strict=False)
"""Unlike orjson, it takes half of a surrogate pair, whose other half may be in the next delta."""


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def dig(value: object, kind: type[T], *path: str) -> T:
    """The field at `path`, or an empty value if it is missing or of another type."""
    for name in path:
        value = as_object(value).get(name)
    return value if isinstance(value, kind) else kind()
