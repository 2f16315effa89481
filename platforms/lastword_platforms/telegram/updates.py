"""Reads an update's JSON into aiogram's types, saving what it can of one that does not fit."""

from typing import Any

from aiogram.types import Message, MessageGenerationStopped
from pydantic import ValidationError

Json = dict[str, Any]

KINDS = ["message", "stopped_message_generation"]


def warm_up() -> None:
    """aiogram builds a type on its first use, which would hold up the first question."""
    Message.model_rebuild()
    MessageGenerationStopped.model_rebuild()


def chat_id(update: Json) -> int | None:
    match update.get("message") or update.get("stopped_message_generation"):
        case {"chat": {"id": int(number)}}:
            return number
    return None


def parse_message(fields: Json) -> Message:
    """A field that does not fit is None, and still in `model_fields_set`. Raises ValidationError
    only if the message lacks what every message has."""
    fields = {name: value for name, value in fields.items() if value is not None}
    if "rich_message" in fields:
        fields = fields | {"rich_message": None, "text": _words(fields["rich_message"]).strip()}
    try:
        return Message.model_validate(fields)
    except ValidationError as error:
        # Telegram adds kinds of things faster than aiogram learns them.
        unfit = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
        return Message.model_validate(fields | dict.fromkeys(map(str, unfit)))


def _words(node: object) -> str:
    """The text of a rich message, whatever kinds of block it is made of."""
    match node:
        case str():
            return node
        case list():
            return "".join(map(_words, node))
        case {"blocks": list(blocks), **rest}:
            parts = [_words(rest.get("summary")), *map(_words, blocks), _words(rest.get("caption"))]
            return f"{rest.get('label', '')} ".lstrip() + "\n\n".join(filter(None, parts))
        case {"items": list(items)}:
            return "\n".join(map(_words, items))
        case {"cells": list(rows)}:
            return "\n".join(" | ".join(map(_words, row)) for row in rows)
        case {"type": "pre", "text": text}:
            return f"```\n{_words(text)}\n```"
        case {"text": text, "url": str(url)} if _words(text) != url:
            return f"[{_words(text)}]({url})"
        case dict():
            names = ("text", "expression", "alternative_text", "caption")
            return "".join(_words(node.get(name)) for name in names)
    return ""
