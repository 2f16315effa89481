"""What the schema expects at each place, read from its annotations."""

from collections.abc import Iterator, Mapping, Sequence, Set
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue

Keys = tuple[str | int, ...]
"""The way to a setting, such as `("providers", 0, "model")`."""


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for part in get_args(annotation) for kind in _alternatives(part)]
    return [] if annotation is NoneType else [annotation]


def _arguments(annotation: Any, *containers: type) -> tuple[Any, ...]:
    for kind in _alternatives(annotation):
        origin = get_origin(kind)
        if isinstance(origin, type) and issubclass(origin, containers):
            return get_args(kind)
    return ()


def _sections_of(annotation: Any) -> list[type[BaseModel]]:
    kinds = _alternatives(annotation)
    return [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]


def fields_of(annotation: Any) -> dict[str, Any]:
    """The types of a section's settings. For a union of sections, those of all of them."""
    types: dict[str, Any] = {}
    for section in _sections_of(annotation):
        for name, field in section.model_fields.items():
            kind = field.rebuild_annotation()
            types[name] = types[name] | kind if name in types else kind
    return types


def is_marked(annotation: Any, mark: object) -> bool:
    return get_origin(annotation) is Annotated and mark in get_args(annotation)


def item_of(annotation: Any) -> Any:
    """The type of a list's items, or None."""
    return next(iter(_arguments(annotation, Sequence, Set)), None)


def value_of(annotation: Any) -> Any:
    """The type of a mapping's values, or None."""
    kind = next(reversed(_arguments(annotation, Mapping)), None)
    return Any if kind is JsonValue else kind


def choices_of(annotation: Any) -> list[Any]:
    literals = (kind for kind in _alternatives(annotation) if get_origin(kind) is Literal)
    return [choice for literal in literals for choice in get_args(literal)]


def settings_under(annotation: Any) -> Iterator[Keys]:
    if fields_of(item := item_of(annotation)):
        yield from ((0, *keys) for keys in settings_under(item))
    for name, kind in fields_of(annotation).items():
        yield (name,)
        yield from ((name, *keys) for keys in settings_under(kind))


def keys_at(kind: Any, location: Keys) -> Keys:
    """Pydantic's location, without the steps that it adds for unions and the names in a mapping."""
    keys: Keys = ()
    steps = iter(location)
    for step in steps:
        if fields_of(kind):
            kind = fields_of(kind).get(str(step))
        elif not (kind := value_of(kind) or item_of(kind)):
            break
        keys = (*keys, step)
        if len(_sections_of(kind)) > 1 and next(steps, None) is None:
            return (*keys, "platform")
    return keys
