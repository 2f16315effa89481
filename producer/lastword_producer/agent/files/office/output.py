"""The text that a reader writes, and the reasons for which it stops."""

from typing import Literal

Cause = Literal["password", "damage", "empty", "too long", "too large"]


class Refused(Exception):
    """The file is not read."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause


class Output:
    """Lines of text, up to a limit. Past it the whole file is refused, so none is read in part."""

    def __init__(self, most_characters: int) -> None:
        self.room = most_characters
        self._lines: list[str] = []

    def line(self, text: str) -> None:
        if (room := self.room - len(text) - bool(self._lines)) < 0:
            raise Refused("too long")
        self.room = room
        self._lines.append(text)

    def text(self) -> str:
        return "\n".join(self._lines)
