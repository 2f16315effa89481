"""Joins reasoning that is streamed in fragments into the blocks that its provider wants back."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lastword_producer.backends.loose import as_text
from lastword_shared.codec import Json, as_string

_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}
"""The types that come in fragments. Any other, such as encrypted reasoning, comes whole."""
_SIGNED_FORMATS = ("anthropic-claude-v1", "google-gemini-v1")


@dataclass(slots=True)
class _Block:
    fields: Json = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)

    def takes(self, fragment: Json, text: str) -> bool:
        """A server may give all its blocks one index, so a signature also ends a block."""
        if not (signature := self.fields.get("signature")):
            return True
        if fragment.get("signature"):
            return bool(fragment["signature"] == signature)
        return not (text and self.pieces)


class ReasoningBlocks:
    """OpenRouter's `reasoning_details`, or the thinking chunks in Mistral's `content`."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._latest: dict[tuple[str, str], _Block] = {}

    def add(self, fragment: Json) -> str:
        """Joins a fragment to the block of its type and index. Returns the text that it brings."""
        kind = as_string(fragment.get("type"))
        if kind not in _TEXT_FIELDS:
            self._blocks.append(_Block(fragment))
            return ""
        text, place = as_text(fragment.get(_TEXT_FIELDS[kind])), (kind, str(fragment.get("index")))
        if not ((block := self._latest.get(place)) and block.takes(fragment, text)):
            block = self._latest[place] = _Block()
            self._blocks.append(block)
        block.fields |= {name: value for name, value in fragment.items() if value not in (None, "")}
        if text:
            block.pieces.append(text)
        return text

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def as_details(self) -> list[Json]:
        """Anthropic and Gemini refuse a text of theirs that has no signature."""
        return [
            block
            for block in self._joined()
            if block.get("signature")
            or not (
                block.get("type") == "reasoning.text" and block.get("format") in _SIGNED_FORMATS
            )
        ]

    def as_chunks(self) -> list[Json]:
        return [
            block | {"thinking": [{"type": "text", "text": block["thinking"]}], "closed": True}
            for block in self._joined()
        ]

    def _joined(self) -> Iterator[Json]:
        for block in self._blocks:
            name = _TEXT_FIELDS.get(as_string(block.fields.get("type")))
            yield block.fields | {name: "".join(block.pieces)} if name else block.fields
