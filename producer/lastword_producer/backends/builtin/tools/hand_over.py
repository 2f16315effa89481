"""How a tool hands its chat over to staff. Importing this is cheap."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lastword_shared.model.address import TERMINAL
from lastword_shared.model.hand_over import HandOver
from .context import current_question

_WISHES: ContextVar[list[HandOver] | None] = ContextVar("hand_overs", default=None)


def pause_chat(reason: str = "") -> None:
    """Leaves this tool's chat to staff once the tool has returned. The answer is still finished.

    `reason` is shown to staff, and not in the chat.
    """
    _note(HandOver("tool", reason=str(reason)))


def resume_chat() -> None:
    """Takes back the pause that this answer has made, unless staff have written since."""
    _note(HandOver("tool", pauses=False))


@contextmanager
def collecting_hand_overs() -> Iterator[list[HandOver]]:
    """Yields a list that gets the last wish of the tool that runs in the block, in any thread."""
    wishes: list[HandOver] = []
    token = _WISHES.set(wishes)
    try:
        yield wishes
    finally:
        _WISHES.reset(token)


def _note(wish: HandOver) -> None:
    wishes, question = _WISHES.get(), current_question()
    if wishes is None or question is None:
        raise RuntimeError("only a running tool has a chat; elsewhere use the client's pause")
    if question.chat.startswith(f"{TERMINAL}:"):
        raise ValueError("nobody can take over a chat in the terminal")
    wishes[:] = [wish]
