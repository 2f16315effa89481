"""The JSON value that an agent keeps with a conversation."""

import logging
from typing import Any

import jsonpatch
import jsonpointer
import orjson

from lastword_producer.decoding import valid_json
from lastword_producer.providers.loose import as_objects

log = logging.getLogger(__name__)

KEPT_BYTES = 250_000
_WORKING_BYTES = 1_000_000
_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")
_EMPTY = "{}"


class State:
    """It is held as text, so a patch that fails halfway leaves it as it was."""

    def __init__(self, text: str) -> None:
        self._text = text

    def replace(self, value: Any) -> None:
        self._text = valid_json(value)
        if isinstance(value, dict) and len(self._text.encode()) > KEPT_BYTES:
            # LangGraph's state holds the whole conversation, which every request brings anyway.
            self._text = valid_json({k: v for k, v in value.items() if k != "messages"})

    def patch(self, operations: list[Any]) -> None:
        """As the protocol says, an unknown operation is dropped, and so is a patch that fails."""
        if len(self._text) > _WORKING_BYTES:
            return
        try:
            value = orjson.loads(self._text)
            for operation in (o for o in as_objects(operations) if o.get("op") in _OPERATIONS):
                value = jsonpatch.apply_patch(value, [operation], in_place=True)
                # Each copy can double the value.
                if operation["op"] == "copy" and len(valid_json(value)) > _WORKING_BYTES:
                    break
            self._text = valid_json(value)
        except (
            jsonpatch.JsonPatchException,
            jsonpointer.JsonPointerException,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            log.warning("an agent's STATE_DELTA does not apply (%s)", type(error).__name__)

    def to_keep(self) -> str:
        """An older state in place of one that is too large would undo what the agent has done."""
        if len(self._text.encode()) <= KEPT_BYTES:
            return self._text
        log.warning("an agent's state is over %d bytes, and is not kept", KEPT_BYTES)
        return _EMPTY
