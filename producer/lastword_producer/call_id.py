"""Lets a tool see which call it serves. Kept apart from `tools`, so that importing it is cheap."""

from contextvars import ContextVar

CALL_ID: ContextVar[str | None] = ContextVar("call_id", default=None)


def current_call_id() -> str | None:
    """The id of the call that this tool is serving, or None outside a tool.

    A tool that was running when its worker died runs again with the same id, so it suits as an
    idempotency key.
    """
    return CALL_ID.get()
