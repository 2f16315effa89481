"""The text that a reader writes, its notation, and the reasons for which a reader stops."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

Cause = Literal["password", "damage", "empty", "too long", "too large"]

TRACKED_CHANGES = "[This document has tracked changes. It is shown with all of them accepted.]"
MERGED_LEFT = "[merged with left]"
MERGED_ABOVE = "[merged with above]"
MOST_COLUMNS = 16_384
_BETWEEN_CELLS = " | "


class Refused(Exception):
    """The file is not read."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause


class Output:
    """Paragraphs and tables, up to a limit. Past it the file is refused, and not read in part."""

    def __init__(self, most_characters: int, gap: str = "\n\n") -> None:
        self.room = most_characters
        self.has_content = False
        self._gap = gap
        self._notes: list[str] = []
        self._pieces: list[str] = []
        self._footnotes: list[str] = []
        self._rows: list[list[str]] = []
        self._is_in_list = False

    def inner(self) -> "Output":
        """An output for the text of a cell, a note or a box, which may fill what is left."""
        return Output(self.room, gap="\n")

    def note(self, text: str) -> None:
        """Says something about the whole file, once, at its start."""
        if text not in self._notes:
            self._spend(len(text) + len(self._gap))
            self._notes.append(text)

    def footnote(self, text: str) -> str:
        """Adds a note at the end, and returns the mark that refers to it."""
        mark = f"[^{len(self._footnotes) + 1}]"
        self._footnotes.append(note := f"{mark}: {text}")
        self._spend(len(note) + len(self._gap))
        return mark

    def label(self, text: str) -> None:
        """Adds words of our own, such as a slide's number. A file with no others is empty."""
        self.end_table()
        self._add(text)

    def paragraph(self, text: str) -> None:
        if text := text.strip():
            self.label(text)
            self.has_content = True

    def heading(self, text: str, level: int) -> None:
        if words := " ".join(text.split()):
            self.paragraph(f"{'#' * min(level, 6)} {words}")

    def item(self, marker: str, text: str, depth: int) -> None:
        if text := text.strip():
            self.end_table()
            self._add(f"{'  ' * min(depth, 9)}{marker} {text}", is_item=True)
            self.has_content = True

    def row(self, cells: Iterable[str]) -> None:
        """Adds a row to the open table, which `end_table` or any other text closes."""
        self._spend(_length([]))
        self._rows.append(row := [])
        for cell in cells:
            row.append(text := "<br>".join(cell.strip().replace("|", r"\|").splitlines()))
            self._spend(len(text) + len(_BETWEEN_CELLS))

    def end_table(self) -> None:
        rows, self._rows = self._rows, []
        self.room += sum(map(_length, rows))
        if not any(map(any, rows)):
            return
        width = max(map(len, rows))
        rows.insert(1, ["---"] * width)
        for number, row in enumerate(rows):
            line = f"| {_BETWEEN_CELLS.join(row + [''] * (width - len(row)))} |"
            self._add(line, gap="\n" if number else "")
        self.has_content = True

    def text(self) -> str:
        self.end_table()
        return self._gap.join([*self._notes, "".join(self._pieces), *self._footnotes])

    def _add(self, text: str, is_item: bool = False, gap: str = "") -> None:
        if self._pieces:
            text = (gap or ("\n" if is_item and self._is_in_list else self._gap)) + text
        self._spend(len(text))
        self._pieces.append(text)
        self._is_in_list = is_item

    def _spend(self, characters: int) -> None:
        self.room -= characters
        if self.room < 0:
            raise Refused("too long")


def _length(row: Sequence[str]) -> int:
    return sum(map(len, row)) + len(_BETWEEN_CELLS) * len(row) + 1


class Look(NamedTuple):
    """The formatting without which a text would mean something else."""

    is_struck: bool = False
    is_hidden: bool = False
    is_raised: bool = False
    is_lowered: bool = False


PLAIN = Look()
Run = tuple[str, Look]


def joined(runs: Iterable[Run]) -> str:
    """The text of a paragraph. Neighbours that look alike are marked together."""
    groups = groupby((run for run in runs if run[0]), key=lambda run: run[1])
    return "".join(_marked("".join(text for text, _ in group), look) for look, group in groups)


def _marked(text: str, look: Look) -> str:
    if look == PLAIN or not (core := text.strip()):
        return text
    before, _, after = text.partition(core)
    if look.is_raised or look.is_lowered:
        core = f"{'^' if look.is_raised else '_'}({core})"
    if look.is_struck:
        core = f"~~{core}~~"
    return before + (aside("Hidden", core) if look.is_hidden else core) + after


def aside(kind: str, text: str) -> str:
    """Text that stands outside the flow, such as a comment. It is empty if the text is."""
    return f"[{kind}: {text.strip()}]" if text.strip() else ""


def comment(author: str, text: str) -> str:
    return aside(f"Comment by {author.strip()}" if author.strip() else "Comment", text)


def left_out(kind: str, description: str = "") -> str:
    return aside(f"{kind} left out", " ".join(description.split())) or f"[{kind} left out]"


def link(text: str, address: str) -> str:
    words = text.strip()
    if not (words and address) or words in (address.removeprefix("mailto:"), address.rstrip("/")):
        return text
    before, _, after = text.partition(words)
    return f"{before}[{words}]({address}){after}"


def field_address(instruction: str) -> str:
    """Where a field of Word leads, if it is a link to the outside."""
    found = re.match(r'\s*HYPERLINK\s+"?([^"#\\\s][^"\s]*)', instruction)
    return found[1] if found else ""
