"""An entry of the journal. It has ids and no words, which a sink reads from the entry's turn.

| Type | Its facts, of which an empty one is left out |
|---|---|
| `message.received` | none. A message that is edited or continued has one more entry |
| `turn.delivered`, `turn.failed`, `turn.dead` | `source`, `status` |
| `turn.missed` | none. A question has met a paused chat, and gets no `turn.delivered` |
| `tool.called` | `tool`, `call` |
| `prompt.opened` | `prompt`, `tool` |
| `prompt.decided` | `prompt`, `tool`, `outcome`, `means`, `token`, and `choice` for an approval |
| `feedback.given` | `person`, `rating` |
| `chat.paused`, `chat.resumed` | `means`, `token` |
| `person.erased` | `person`, `copy`, and `chats` with spaces between those that went whole |
| `chat.erased`, `account.erased` | `copy` |
| `operation.run` | `operation`, `token`, `subject` |

An erasure is entered in every shard, behind whatever it erased there. All but one have `copy`.
An entry with a turn also has `accepted_at`, in milliseconds, since a program's key may name another
turn once the first has expired.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self, cast

from .events import entry_order

EventType = Literal[
    "message.received",
    "turn.delivered",
    "turn.failed",
    "turn.dead",
    "tool.called",
    "prompt.opened",
    "prompt.decided",
    "feedback.given",
    "chat.paused",
    "chat.resumed",
    "person.erased",
    "chat.erased",
    "account.erased",
]
"""These are what a hook can get."""
EntryType = EventType | Literal["operation.run", "turn.missed"]

ARCHIVE = "archive"
"""The name of the archive as a sink. That of a hook starts with `hook:`."""


@dataclass(frozen=True, slots=True)
class Entry:
    position: str
    """It is the entry's id in its shard's stream."""
    id: str
    """It comes from the fact, so it is the same if a failover makes the fact happen again."""
    type: EntryType
    at: float
    """In Unix seconds, by the clock of Redis."""
    account: str
    chat: str
    turn: str
    facts: Mapping[str, str]

    @classmethod
    def of(cls, position: str, fields: Mapping[str, str]) -> Self:
        facts = dict(fields)
        kind, chat, turn, key = (facts.pop(name, "") for name in ("type", "chat", "turn", "key"))
        account = facts.pop("account", chat.partition(":")[0])
        fact = "\n".join((kind, chat, turn, facts.get("accepted_at", ""), key))
        stable_id = f"evt_{hashlib.sha256(fact.encode()).hexdigest()[:24]}"
        at = entry_order(position)[0] / 1000
        return cls(position, stable_id, cast(EntryType, kind), at, account, chat, turn, facts)
