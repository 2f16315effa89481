"""What a person wrote, as Markdown: from a text with its entities, or from a rich message."""

from collections.abc import Sequence

from aiogram.types import MessageEntity

_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~", "code": "`"}


def as_markdown(text: str, entities: Sequence[MessageEntity] | None, cut: slice = slice(0)) -> str:
    """`cut` is a part of the text to leave out. Marks that the person typed stay as they are."""
    # Entities count UTF-16 units, so the second unit of a pair gets a place that holds nothing.
    units: list[str] = []
    left_out = range(len(text))[cut]
    for index, character in enumerate(text):
        units.append("" if index in left_out else character)
        if character > "\uffff":
            units.append("")
    for entity in sorted(entities or (), key=lambda entity: entity.length):
        span = range(len(units))[entity.offset : entity.offset + entity.length]
        shown = span if entity.type == "pre" else [at for at in span if units[at].strip()]
        if shown:
            before, after = _marks(entity)
            units[shown[0]] = before + units[shown[0]]
            units[shown[-1]] += after
        if entity.type in ("blockquote", "expandable_blockquote"):
            for at in span:
                units[at] = units[at].replace("\n", "\n> ")
    return "".join(units)


def _marks(entity: MessageEntity) -> tuple[str, str]:
    match entity.type:
        case "text_link":
            return "[", f"]({entity.url})"
        case "text_mention":
            return "@", ""
        case "pre":
            return f"```{entity.language or ''}\n", "\n```"
        case "blockquote" | "expandable_blockquote":
            return "> ", ""
    return _MARKS.get(entity.type, ""), _MARKS.get(entity.type, "")


def rich_text(node: object) -> str:
    """The text of a rich message, whatever kinds of block it is made of."""
    match node:
        case str():
            return node
        case list():
            return "".join(map(rich_text, node))
        case {"blocks": list(blocks), **rest}:
            parts = [
                rich_text(rest.get("summary")),
                *map(rich_text, blocks),
                rich_text(rest.get("caption")),
            ]
            return f"{rest.get('label', '')} ".lstrip() + "\n\n".join(filter(None, parts))
        case {"items": list(items)}:
            return "\n".join(map(rich_text, items))
        case {"cells": list(rows)}:
            return "\n".join(" | ".join(map(rich_text, row)) for row in rows)
        case {"type": "pre", "text": text}:
            return f"```\n{rich_text(text)}\n```"
        case {"text": text, "url": str(url)} if rich_text(text) != url:
            return f"[{rich_text(text)}]({url})"
        case dict():
            names = ("text", "expression", "alternative_text", "caption")
            return "".join(rich_text(node.get(name)) for name in names)
    return ""
