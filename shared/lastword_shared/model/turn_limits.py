"""The limits that can end an answer, and how its chat is told of them."""

from lastword_shared.errors import LastwordError, LimitExceeded
from lastword_shared.notices import Notice
from .steps import worded_time


class TurnLimit(LimitExceeded):
    """A limit that a chat may hear of. The error's message is the English of the notice."""

    def __init__(self, reason: Notice) -> None:
        super().__init__(reason)


def time_limit(seconds: float) -> Notice:
    """A limit in the seconds in which it was set, unless it is an hour or more."""
    if seconds >= 3600:
        return worded_time(seconds)
    return Notice("progress.seconds", seconds=f"{seconds:g}")


def cut_short(limit: LimitExceeded) -> Notice:
    return Notice("attempt.cut_short", limit=_reason_of(limit))


def could_not_ask(problem: LastwordError) -> Notice:
    return Notice("attempt.could_not_ask", limit=_reason_of(problem))


def _reason_of(error: LastwordError) -> Notice:
    """An error that was made of a notice has that as its argument."""
    cause = error.args[0]
    return cause if isinstance(cause, Notice) else Notice.verbatim(str(error))
