"""Dataclasses to JSON and back. Fields that a reader does not know are skipped."""

from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")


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
