"""The values that the store takes and returns."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from lastword_shared import codec
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.events import Final, Media, valid_text
from lastword_shared.protocol.messages import Message

KEY_CHARACTERS = 256

TurnState = Literal["queued", "running", "finished", "delivered", "dead"]


def turn_id(chat: str, key: str | None) -> str:
    """A key names one turn of one chat, which is all that deduplication takes."""
    if key is None:
        return secrets.token_hex(10)
    if not 0 < len(key) <= KEY_CHARACTERS:
        raise InvalidInput(f"a key has 1 to {KEY_CHARACTERS} characters, not {len(key)}")
    return hashlib.sha256(valid_text(f"{chat} {key}").encode()).hexdigest()[:20]


@dataclass(frozen=True, slots=True)
class Closing:
    """A final, and what it does to the chat's history."""

    final: Final
    history: Sequence[Message] = ()
    keep: int | None = None
    """How many turns of history remain, this one included; None for all."""

    def as_argument(self) -> dict[str, object]:
        argument = {
            "final": codec.dump(self.final),
            "status": self.final.status,
            "has_text": bool(self.final.text),
            "history": codec.dump(self.history) if self.history else None,
            "keep": self.keep,
        }
        return {name: value for name, value in argument.items() if value is not None}


@dataclass(frozen=True, slots=True)
class TurnRecord:
    """A turn's hash. Times are Unix seconds by the clock of Redis."""

    id: str
    fields: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, turn: str, fields: Mapping[str, str]) -> Self | None:
        return cls(turn, fields) if "state" in fields else None

    @property
    def chat(self) -> str:
        return self.fields["chat"]

    @property
    def state(self) -> TurnState:
        return self.fields["state"]  # type: ignore[return-value]

    @property
    def settled(self) -> bool:
        return self.state in ("delivered", "dead")

    @property
    def final(self) -> Final | None:
        return codec.load(Final, self.fields["final"]) if "final" in self.fields else None

    @property
    def attachments(self) -> tuple[Media, ...]:
        return codec.load(tuple[Media, ...], self.fields.get("attachments", "[]"))

    def get(self, name: str) -> str:
        return self.fields.get(name, "")

    def time(self, name: str) -> float | None:
        return int(self.fields[name]) / 1000 if name in self.fields else None

    def preference(self, name: str, default: bool) -> bool:
        """`stream` or `reasoning`, as the chat had it when the turn began."""
        return self.fields[name] == "on" if name in self.fields else default
