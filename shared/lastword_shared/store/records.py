"""The values that the store takes and returns."""

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.events import Final, valid_text
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.prompts import Prompt

KEY_CHARACTERS = 256


def turn_id(chat: str, key: str | None) -> str:
    """A key names one turn of one chat, which is all that deduplication takes."""
    if key is None:
        return secrets.token_hex(10)
    if not 0 < len(key) <= KEY_CHARACTERS:
        raise InvalidInput(f"a key has 1 to {KEY_CHARACTERS} characters, not {len(key)}")
    return hashlib.sha256(valid_text(f"{chat} {key}").encode()).hexdigest()[:20]


def turn_of_copy(prompt: Prompt) -> str:
    """The turn that shows a prompt in its approvers' chat."""
    return turn_id(prompt.ask_in, f"prompt:{prompt.id}")


@dataclass(frozen=True, slots=True)
class Closing:
    """A final, and what it does to the chat's history."""

    final: Final
    history: Sequence[Message] = ()
    keep: int | None = None
    """How many turns of history remain, this one included; None for all."""
    asker: str | None = None
    """It is the id of whoever asked the question, and None for a turn that nobody asked for."""
    kept: Mapping[str, str] | None = None
    """It replaces what an agent keeps with the conversation, which goes when the history does."""

    def as_argument(self) -> dict[str, object]:
        argument = {
            "final": codec.dump(self.final.as_json()),
            "status": self.final.status,
            "has_text": bool(self.final.text),
            "history": codec.dump(self.history) if self.history else None,
            "keep": self.keep,
            "kept": codec.dump(self.kept) if self.kept else None,
            "prompts": [self._prompt_argument(prompt) for prompt in self.final.prompts] or None,
        }
        return {name: value for name, value in argument.items() if value is not None}

    def _prompt_argument(self, prompt: Prompt) -> dict[str, object]:
        argument = {
            "id": prompt.id,
            "json": codec.dump(prompt),
            "expires_at": math.ceil(prompt.expires_at * 1000),
            "is_relayed": bool(prompt.ask_in),
        }
        owner = self._owner_of(prompt)
        return argument if owner is None else argument | {"owner": owner}

    def _owner_of(self, prompt: Prompt) -> str | None:
        """Whose new question cancels the prompt. An approver's never cancels another's request."""
        if prompt.ask_in or prompt.copy_of:
            return None
        if self.asker is not None:
            return self.asker if prompt.allows(self.asker) else None
        return prompt.approvers[0] if len(prompt.approvers) == 1 else None
