"""Which of Slack's events are a person's message, and what the person typed."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from lastword_platforms.slack.client import CHANNEL_ID, TIMESTAMP

_FROM_PEOPLE = (None, "file_share", "thread_broadcast", "me_message")
_SLACKBOT = "USLACKBOT"
_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_ENTITY = re.compile("|".join(_ENTITIES))
_TS = f"^{TIMESTAMP.pattern}$"


class Attachment(BaseModel):
    name: str | None = None
    mimetype: str | None = None
    size: int | None = None
    url_private: str | None = None


class Message(BaseModel):
    """A `message` or an `app_mention`. Both are sent for a mention, with the same `ts`."""

    type: Literal["message", "app_mention"]
    channel: str = Field(pattern=f"^{CHANNEL_ID.pattern}$")
    user: str = Field(pattern=r"^[A-Z0-9]{1,32}$")
    ts: str = Field(pattern=_TS)
    thread_ts: str | None = Field(default=None, pattern=_TS)
    parent_user_id: str | None = None
    text: str | None = None
    files: list[Attachment] | None = None

    @property
    def is_direct(self) -> bool:
        return self.channel.startswith("D")

    @property
    def thread(self) -> str | None:
        """Where the answer belongs. In a channel, a question starts a thread."""
        return self.thread_ts or (None if self.is_direct else self.ts)

    def is_for(self, bot: str) -> bool:
        mentions = _mention(bot).search(self.text or "") is not None
        return self.is_direct or mentions or self.parent_user_id == bot

    def as_typed(self, bot: str) -> str:
        """The text without the first mention of the bot, and with Slack's escapes undone."""
        text = _TOKEN.sub(_spelled_out, _mention(bot).sub("", self.text or "", count=1))
        return _ENTITY.sub(lambda found: _ENTITIES[found[0]], text).strip()


def is_new_message_from_a_person(event: dict[str, Any], bot: str) -> bool:
    return (
        event.get("type") in ("message", "app_mention")
        and event.get("subtype") in _FROM_PEOPLE
        and event.get("user") not in (bot, _SLACKBOT)
        and not (event.get("bot_id") or event.get("edited"))
    )


def _mention(bot: str) -> re.Pattern[str]:
    return re.compile(rf"<@{re.escape(bot)}(?:\|[^<>]*)?>[,:]?[ \xa0]?")


def _spelled_out(token: re.Match[str]) -> str:
    target, label = token[1], token[2]
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    # Slack makes a link of whatever looks like one, such as setup.py, and keeps that as its label.
    if label and target in (f"{scheme}{label}" for scheme in ("", "http://", "mailto:", "tel:")):
        return label
    return f"[{label}]({target})" if label else target
