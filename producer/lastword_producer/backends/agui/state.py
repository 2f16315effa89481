"""The JSON value that an agent keeps with a conversation."""

import asyncio
import json
import logging
from typing import Any

import jsonpatch
import jsonpointer

from lastword_shared.codec import Json, as_objects
from lastword_shared.decoding import valid_json

log = logging.getLogger(__name__)

KEPT_BYTES = 250_000
WORKING_BYTES = 1_000_000
"""Within a run, a state may grow to this size."""
COPIED_BYTES = 10_000_000
"""The patches of one run may copy this much. Any other operation brings its own bytes."""
MOST_OPERATIONS = 20_000
"""One patch may have this many."""
_OPERATIONS_AT_ONCE = 200
_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")
_MISFITS = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    LookupError,
    TypeError,
    ValueError,
)
_LOGGED_MISFITS = 3
_EMPTY = "{}"

_Originals = dict[int, tuple[Any, Any]]
"""Each list or object that a patch has changed, with a shallow copy from before, by its id."""


class _TooLarge(Exception):
    pass


class State:
    """Patches change it in place, so that each costs what it changes and not the whole value."""

    def __init__(self, text: str) -> None:
        self._value: Any = json.loads(text)
        self._text: str | None = text
        """It is the value as JSON, until that changes."""
        self._is_dropped = False
        self._added = self._copied = self._misfits = 0

    def replace(self, value: Any) -> None:
        self._value, self._text, self._is_dropped, self._added = value, None, False, 0

    async def patch(self, operations: list[Any]) -> None:
        """As the protocol says, an unknown operation is dropped, and so is a patch that fails."""
        if self._is_dropped:
            return
        if len(operations) > MOST_OPERATIONS:
            self._drop()
            return
        root, originals = self._value, _Originals()
        try:
            for count, operation in enumerate(as_objects(operations), 1):
                if operation.get("op") in _OPERATIONS:
                    self._apply(operation, originals)
                if count % _OPERATIONS_AT_ONCE == 0:
                    await asyncio.sleep(0)
        except (_TooLarge, RecursionError):
            self._drop()
        except _MISFITS as error:
            self._misfits += 1
            if self._misfits <= _LOGGED_MISFITS:
                log.warning("an agent's STATE_DELTA does not apply (%s)", type(error).__name__)
            self._value, self._text = root, None
            _restore(originals)

    def to_keep(self) -> str:
        """An older state in place of one that is too large would undo what the agent has done."""
        return _EMPTY if self.is_too_large() else self._as_text()

    def is_too_large(self) -> bool:
        try:
            return self._is_dropped or len(self._as_text().encode()) > KEPT_BYTES
        except RecursionError:
            return True

    def _apply(self, operation: Json, originals: _Originals) -> None:
        kind, path = operation["op"], operation["path"]
        if kind not in ("move", "copy"):
            self._change(operation, originals)
            if kind in ("add", "replace"):
                self._grow(len(json.dumps(operation)))
            return
        source = operation["from"]
        value = jsonpointer.resolve_pointer(self._value, source)
        if isinstance(value, jsonpointer.EndOfList):
            raise LookupError(source)
        if kind == "copy":
            text = json.dumps(value)
            self._copied += len(text)
            self._change({"op": "add", "path": path, "value": json.loads(text)}, originals)
            self._grow(len(text))
        elif source != path:
            if str.startswith(path, f"{source}/"):
                raise ValueError("a value cannot move into itself")
            self._change({"op": "remove", "path": source}, originals)
            self._change({"op": "add", "path": path, "value": value}, originals)
            self._grow(len(path))

    def _change(self, operation: Json, originals: _Originals) -> None:
        parent, _ = jsonpointer.JsonPointer(operation["path"]).to_last(self._value)
        if isinstance(parent, dict | list) and id(parent) not in originals:
            originals[id(parent)] = parent, parent.copy()
        self._text = None
        self._value = jsonpatch.apply_patch(self._value, [operation], in_place=True)

    def _grow(self, size: int) -> None:
        """Measures the value only after so much was added that the measuring is paid for."""
        self._added += size
        if self._copied > COPIED_BYTES:
            raise _TooLarge
        if self._added > WORKING_BYTES:
            self._added = 0
            if len(valid_json(self._value)) > WORKING_BYTES:
                raise _TooLarge

    def _as_text(self) -> str:
        if self._text is None:
            text = valid_json(value := self._value)
            if isinstance(value, dict) and "messages" in value and len(text.encode()) > KEPT_BYTES:
                # LangGraph's state holds the whole conversation, which every request brings anyway.
                text = valid_json({k: v for k, v in value.items() if k != "messages"})
            self._text = text
        return self._text

    def _drop(self) -> None:
        """Later patches are skipped, until a snapshot brings a whole value again."""
        self._value, self._text, self._is_dropped = {}, None, True


def _restore(originals: _Originals) -> None:
    for changed, original in originals.values():
        changed.clear()
        (changed.update if isinstance(changed, dict) else changed.extend)(original)
