"""How a person answers an interrupt, and what the agent gets for that. These functions are pure."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from lastword_producer.agui import frameworks
from lastword_producer.providers.loose import Json, as_object
from lastword_shared.protocol.prompts import APPROVE, DENY, LABEL_CHARACTERS, MOST_CHOICES, Choice
from lastword_shared.protocol.wording import one_line


@dataclass(frozen=True, slots=True)
class Form:
    choices: tuple[Choice, ...]
    """With none, the person types."""
    payload: Callable[[str], Any]
    """It takes the id of the choice, or the words."""
    hint: Any = None


def form_of(interrupt: Json) -> Form:
    if frameworks.is_review(interrupt):
        return _approval({"type": "approve"}, {"type": "reject"})
    schema = as_object(interrupt.get("responseSchema"))
    fields = as_object(schema.get("properties"))
    if not schema and interrupt.get("reason") == "input_required":
        return Form((), str)
    if not schema and frameworks.is_langgraph(interrupt):
        # No other value is false both for `if interrupt(...)` and for its `.get("approved")`.
        return _approval({"approved": True}, {})
    if not schema or "approved" in fields:
        return _approval({"approved": True}, {"approved": False})
    required = schema.get("required")
    needed = [name for name in fields if isinstance(required, list) and name in required]
    if len(needed := needed or list(fields)) == 1:
        inner = _form_of_value(as_object(fields[needed[0]]))
        return replace(inner, payload=lambda answer: {needed[0]: inner.payload(answer)})
    return _form_of_value(schema)


def _form_of_value(schema: Json) -> Form:
    values = schema.get("enum")
    if isinstance(values, list) and 0 < len(values) <= MOST_CHOICES:
        labels = (one_line(str(value))[:LABEL_CHARACTERS] for value in values)
        choices = tuple(Choice(str(place), label) for place, label in enumerate(labels))
        return Form(choices, lambda answer: values[int(answer)])
    if schema.get("type") == "boolean":
        return _approval(True, False)
    if schema.get("type") == "string":
        return Form((), str, values)
    return Form((), _parsed, schema)


def _approval(yes: Any, no: Any) -> Form:
    return Form((APPROVE, DENY), lambda answer: yes if answer == APPROVE.id else no)


def _parsed(text: str) -> Any:
    """The value that the text spells in JSON, or else the text."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text
