"""What a Slack message says, as Markdown.

A message keeps its words in three places: `text`, `blocks` and `attachments`. `written` gathers
them in Slack's own notation, and `markdown` then spells out its links and mentions.
"""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any

from lastword_platforms.slack.client import Json

_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_UNNAMED = re.compile(r"<[@#]([A-Z0-9]{2,32})\|?>")
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_ENTITY = re.compile("|".join(_ENTITIES))


def written(message: Json) -> str:
    """The author's own words. Shared messages and the previews of links are someone else's."""
    text = message.get("text") or message.get("fallback") or ""
    # Rich text is repeated in `text`. Beside any other block, `text` is at most a summary.
    blocks = _lines(
        block for block in message.get("blocks") or () if not text or block["type"] != "rich_text"
    )
    cards = [
        _card(attachment)
        for attachment in message.get("attachments") or ()
        if not (_is_shared(attachment) or attachment.get("from_url"))
    ]
    return "\n\n".join(filter(None, ["" if blocks.startswith(text) else text, blocks, *cards]))


def shared(message: Json) -> list[Json]:
    """The messages that this one forwards, or links to."""
    return [part for part in message.get("attachments") or () if _is_shared(part)]


def unnamed(text: str) -> list[str]:
    """The people and channels that a text mentions only by their ids."""
    return _UNNAMED.findall(text)


def markdown(text: str, names: Mapping[str, str]) -> str:
    text = _TOKEN.sub(lambda token: _spelled_out(token[1], token[2], names), text)
    return _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text).strip()


def _spelled_out(target: str, label: str | None, names: Mapping[str, str]) -> str:
    if target.startswith(("@", "#")):
        return target[0] + (label or names.get(target[1:]) or target[1:])
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    # Slack makes a link of whatever looks like one, such as setup.py, and keeps that as its label.
    if label and target in (f"{scheme}{label}" for scheme in ("", "http://", "mailto:", "tel:")):
        return label
    return f"[{label}]({target})" if label else target


def _is_shared(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _card(attachment: Json) -> str:
    """An app's alert often has all its words here, and so has a pasted table."""
    title, link = attachment.get("title"), attachment.get("title_link")
    fields = attachment.get("fields") or ()
    parts = [
        attachment.get("pretext"),
        f"<{link}|{title}>" if title and link else title,
        attachment.get("text"),
        *(f"{field.get('title', '')}: {field.get('value', '')}" for field in fields),
        _lines(attachment.get("blocks") or ()),
    ]
    return "\n".join(filter(None, parts)) or attachment.get("fallback") or ""


def _lines(blocks: Iterable[Any]) -> str:
    return "\n".join(filter(None, map(_block, blocks)))


def _block(block: Any) -> str:
    """The words of a block, or of an element within one."""
    match block:
        case {"type": "table", "rows": [header, *rows]}:
            return "\n".join([_row(header), "|---" * len(header) + "|", *map(_row, rows)])
        case {"type": "actions"}:
            return ""
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "link", "url": str(url)}:
            return f"<{_escaped(url)}|{_escaped(block.get('text') or '')}>"
        case {"type": "user", "user_id": str(person)}:
            return f"<@{person}>"
        case {"type": "channel", "channel_id": str(channel)}:
            return f"<#{channel}>"
        case {"type": "emoji", "name": str(name)}:
            return f":{name}:"
        case {"text": str(text)} | {"value": int(text) | float(text)}:
            return _escaped(str(text))
        case {"type": "rich_text" | "rich_text_list" | "context", "elements": list(parts)}:
            return _lines(parts)
        case {"elements": list(parts)}:
            return "".join(map(_block, parts))
        case dict():
            return _lines([block.get("text"), *(block.get("fields") or ())])
    return ""


def _row(cells: list[Any]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: Any) -> str:
    # A bar within a link's token is Slack's own, and is gone once the link is spelled out.
    line = " ".join(_block(cell).split())
    return re.sub(r"(<[^<>]*>)|\|", lambda found: found[1] or r"\|", line)


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
