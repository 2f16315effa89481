"""The errors that the client raises on purpose. None of them quotes the token."""


class LastwordError(Exception):
    """The base of them all."""


class Refused(LastwordError):
    """The server refused the request. `code` is one of those in docs/http-api.md."""

    def __init__(self, code: str, message: str, turn: str | None = None) -> None:
        super().__init__(code, message, turn)  # a task queue pickles an error by its arguments
        self.code, self.message, self.turn = code, message, turn

    def __str__(self) -> str:
        return self.message


class Unavailable(LastwordError):
    """The server cannot be reached, or cannot store anything now. Try again with the same key."""


class UnreadableStream(LastwordError, ValueError):
    """What was given as a stream is of no kind that lastword knows."""


class DeadLetter(LastwordError):
    """Delivery gave the turn up. It keeps its text, and can be replayed."""

    def __init__(self, turn: str, reason: str) -> None:
        super().__init__(turn, reason)
        self.turn, self.reason = turn, reason

    def __str__(self) -> str:
        return f"turn {self.turn} was not delivered, and is in the dead letters: {self.reason}"
