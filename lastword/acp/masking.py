"""Masks the keys in text that is streamed, since a model spells one over many chunks. No I/O."""

from collections.abc import Sequence

from lastword_shared.codec import Json, dig
from lastword_shared.settings.masking import MASK

_SHOWN = 3
"""So many of a key's first characters pass at once. Ordinary text often ends with as many."""
_STREAMED = ("agent_message_chunk", "agent_thought_chunk")


class ChunkMasker:
    """Holds back the end of a text for as long as that may be the start of a key."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._last: Json = {}
        self._start = ""
        """The text so far ends with this start of a key."""

    def mask(self, update: Json) -> list[Json]:
        """Returns the updates to pass on in place of this one."""
        kind, text = update.get("sessionUpdate"), dig(update, dict, "content").get("text")
        if kind not in _STREAMED or not isinstance(text, str):
            ends_the_text = kind in (*_STREAMED, "tool_call")
            return [*self.flush(), update] if ends_the_text else [update]
        earlier = [] if kind == self._last.get("sessionUpdate") else self.flush()
        passed, text = len(self._start[:_SHOWN]), self._start + text
        for key in self._keys:
            text = text.replace(key, key[:_SHOWN] + MASK)
        self._last, self._start = update, self._start_at_end_of(text)
        return [*earlier, self._chunk(text.removesuffix(self._start[_SHOWN:])[passed:])]

    def flush(self) -> list[Json]:
        """Returns what was held back, since the text has ended."""
        held, self._start = self._start[_SHOWN:], ""
        return [self._chunk(held)] if held else []

    def _start_at_end_of(self, text: str) -> str:
        starts = (key[:length] for key in self._keys for length in range(1, len(key)))
        return max(filter(text.endswith, starts), key=len, default="")

    def _chunk(self, text: str) -> Json:
        return self._last | {"content": {"type": "text", "text": text}}
