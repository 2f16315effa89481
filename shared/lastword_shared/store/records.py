"""The values that the store takes and returns."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.events import Final, valid_text
from lastword_shared.protocol.messages import Message

KEY_CHARACTERS = 256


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
