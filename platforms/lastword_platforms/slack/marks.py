"""How a message carries the key of its send, so that it can be found if the response is lost."""

from collections.abc import Iterator

from lastword_platforms.slack.client import Json
from lastword_platforms.slack.format import rich_text
from lastword_shared.text.body import Body

_EVENT_TYPE = "lastword_page"


def metadata(key: str) -> Json:
    return {"event_type": _EVENT_TYPE, "event_payload": {"key": key}}


def caption(name: str, key: str) -> Json:
    """An upload takes no metadata, so the id of its caption's block holds the key."""
    return rich_text(Body(f"📎 {name}")) | {"block_id": _block_id(key)}


def marked(messages: list[Json], key: str) -> Iterator[tuple[str, Json]]:
    """Each message that carries the key, after the id that its send returned."""
    for message in messages:
        match message:
            case {"ts": str(ts), "metadata": {"event_payload": {"key": found}}} if found == key:
                yield ts, message
            case {"files": [{"id": str(file)}], "blocks": [{"block_id": found}]}:
                if found == _block_id(key):
                    yield file, message


def _block_id(key: str) -> str:
    return f"{_EVENT_TYPE}:{key}"
