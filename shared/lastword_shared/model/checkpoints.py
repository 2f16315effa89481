"""How a checkpoint is stored: whole while it is small, and then as what each step has changed.

So a step costs what it adds, however many came before. A change is a JSON object. Its `set` has
fields with their new values, and its `splice` has lists with the place from which they differ and
their items from there on.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from lastword_shared import codec

SMALL_CHARACTERS = 4000
MOST_CHANGES = 500
CHANGED_CHARACTERS = 250_000
NO_CHANGE = "{}"


def change_fields(turn: Mapping[str, str]) -> list[str]:
    """The names of the changes in a turn's hash, oldest first."""
    return [f"change:{number + 1}" for number in range(int(turn.get("changes", 0)))]


def with_changes(checkpoint: str, changes: Iterable[str]) -> str:
    state = orjson.loads(checkpoint)
    for change in map(orjson.loads, changes):
        state |= change.get("set", {})
        for name, (place, items) in change.get("splice", {}).items():
            state[name][place:] = items
    return codec.dump(state)


class CheckpointLog:
    """It knows what one attempt has stored. A list's items must not change in place."""

    def __init__(self) -> None:
        self._stored: dict[str, list[Any] | str] = {}
        self._version = ""
        self._whole = self._changed = self._changes = 0
        """The size of the last whole checkpoint, and the size and number of the changes since."""

    def fields_for(self, state: Mapping[str, Any]) -> dict[str, str]:
        """The fields that store the state. A change is made only where it saves much."""
        before, follows = self._stored, self._version
        self._stored = {n: [*v] if isinstance(v, list) else codec.dump(v) for n, v in state.items()}
        self._version = secrets.token_hex(4)
        if self._whole > SMALL_CHARACTERS and self._changes < MOST_CHANGES:
            change = _change(before, self._stored)
            is_small = 4 * len(change) < self._whole + self._changed
            self._changed, self._changes = self._changed + len(change), self._changes + 1
            if is_small and self._changed <= CHANGED_CHARACTERS:
                return {"change": change, "follows": follows, "version": self._version}
        whole = codec.dump(state)
        self._whole, self._changed, self._changes = len(whole), 0, 0
        return {"checkpoint": whole, "version": self._version}

    def start_afresh(self) -> None:
        """The last fields were refused, so the next ones hold the whole state."""
        self._whole = 0


def _change(before: Mapping[str, list[Any] | str], after: Mapping[str, list[Any] | str]) -> str:
    values, lists = {}, {}
    for name, new in after.items():
        if new == (old := before[name]):
            continue
        if isinstance(new, str):
            values[name] = orjson.Fragment(new)
        else:
            place = _first_difference(old, new)
            lists[name] = place, new[place:]
    return codec.dump({"set": values, "splice": lists})


def _first_difference(old: Sequence[Any], new: Sequence[Any]) -> int:
    """It is sought from the end, where lists mostly change."""
    place, back = min(len(old), len(new)), 1
    while old[:place] != new[:place]:
        place, back = max(0, place - back), 2 * back
    return place
