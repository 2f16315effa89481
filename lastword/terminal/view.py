"""One turn as rows: those to print for good, and those that are still changing."""

from collections.abc import Sequence

from rich.text import Text

from lastword_shared.model.events import Tool
from lastword_shared.model.offers import Offers
from lastword_shared.model.steps import FEW_STEPS
from lastword_shared.notices import Notice
from lastword_shared.settings import Settings
from .conversation import ShownTurn
from .progress import Add, Addition, Appender, Close, Open, OutputKind, Withdraw
from .rows import MarkdownStream, Shape
from .safe import one_line, printable

PROMPT = "❯ "
WITHDRAWN = "↻ retried: the text above is withdrawn"
_MARGIN = "  "
_TOOL_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "running": ("–", "dim")}


def question_rows(text: str, width: int) -> list[Text]:
    shape = Shape(Text(PROMPT, "bold cyan"), Text(_MARGIN), "bold")
    return shape.rows(Text(printable(text)), width)


def note_rows(text: str, width: int, style: str = "dim") -> list[Text]:
    return Shape(Text(_MARGIN), Text(_MARGIN), style).rows(Text(printable(text)), width)


def offered_lines(offers: Offers) -> list[str]:
    """A link's whole url is shown, so that no label can pass for another address."""
    links = [f"🔗 {one_line(link.label)}: {one_line(link.url)}" for link in offers.links]
    suggestions = [f"- {one_line(suggestion)}" for suggestion in offers.suggestions]
    return [*links, *([str(Notice("answer.suggestions")), *suggestions] if suggestions else [])]


def markdown_rows(text: str, width: int) -> list[Text]:
    stream = MarkdownStream()
    rows = [*stream.feed(printable(text), _inner(width)), *stream.close(_inner(width))]
    return [Text.assemble(_MARGIN, row) for row in rows]


class _Box:
    """It has no sides, so that code can be copied out of it and a resize cannot break it."""

    def __init__(self, kind: OutputKind, label: str) -> None:
        self.kind = kind
        self.text = MarkdownStream()
        self._label = label if kind == "answer" else "reasoning"
        self._border = "cyan" if kind == "answer" else "dim"

    def top(self, width: int) -> Text:
        return self._rule("╭╮", Text(self._label, "bold" if self.kind == "answer" else ""), width)

    def bottom(self, remark: str, width: int) -> Text:
        return self._rule("╰╯", Text(remark, "yellow"), width)

    def inside(self, rows: Sequence[Text]) -> list[Text]:
        style = "" if self.kind == "answer" else "dim"
        return [Text.assemble(_MARGIN, row, style=style) if row else row for row in rows]

    def _rule(self, corners: str, title: Text, width: int) -> Text:
        if title:
            title.truncate(max(width - 6, 1), overflow="ellipsis")
            title.pad(1)
        line = "─" * (width - 3 - title.cell_len)
        return Text.assemble(corners[0], "─", title, line, corners[1], style=self._border)


class TurnView:
    def __init__(self, turn: ShownTurn, settings: Settings) -> None:
        display, stored = settings.display, turn.stored
        self.turn = turn
        self._display = display
        self._streams = stored.delivery.streams(display.streaming)
        self._progress = Appender(stored.delivery.shows_reasoning(display.show_reasoning))
        self._box: _Box | None = None
        self._resets_before_box = 0

    def advance(self, width: int) -> list[Text]:
        """The rows that the turn's latest events have settled."""
        final = self.turn.transcript.final
        if final and self.turn.is_notice:
            return note_rows(final.text, width)
        if final and final.answered_in:
            return note_rows("The answer above took this in.", width)
        if not (final or self._streams):
            return []
        steps = self._progress.steps(self.turn.transcript)
        rows = [row for step in steps for row in self._take(step, width)]
        if final and final.ending:
            rows += note_rows(final.ending, width, "red" if final.status == "failed" else "yellow")
        for line in offered_lines(final.offers) if final else ():
            rows += note_rows(line, width, "cyan")
        if self.turn.error:
            rows += note_rows(self.turn.error, width)
        return rows

    def preview(self, width: int) -> list[Text]:
        return self._box.inside(self._box.text.preview(_inner(width))) if self._box else []

    @property
    def activity(self) -> str:
        """What the spinner says. There is none while text is arriving."""
        said = self.turn.transcript.open
        steps = self.turn.transcript.steps
        if steps.running and self._display.tool_status != "off":
            step, progress = steps.running[-1], self.turn.transcript.progress
            doing = ": ".join(filter(None, [step.name, progress or step.title]))
            return one_line(f"{doing} · step {steps.count}" if steps.count > FEW_STEPS else doing)
        if self._box is None:
            return "thinking"
        return "" if (said.text if self._box.kind == "answer" else said.reasoning) else "retrying"

    def _take(self, step: Addition, width: int) -> list[Text]:
        match step, self._box:
            case Open(kind), _:
                self._box = _Box(kind, one_line(self._display.label))
                self._resets_before_box = self.turn.resets
                return [self._box.top(width)]
            case Add(text), _Box() as box:
                return box.inside(box.text.feed(text, _inner(width)))
            case Close(), _Box() as box:
                retried = self.turn.resets > self._resets_before_box
                return self._close(box, "↻ retried" if retried else "", width)
            case Withdraw(), _Box() as box:
                return self._close(box, WITHDRAWN, width)
            case Withdraw(), None:
                return note_rows(WITHDRAWN, width, "yellow")
            case Tool() as tool, _ if self._display.tool_status != "off":
                name = (one_line(tool.name), "dim")
                return [Text.assemble(_MARGIN, _TOOL_MARKS[tool.state], " ", name)]
        return []

    def _close(self, box: _Box, remark: str, width: int) -> list[Text]:
        self._box = None
        return [*box.inside(box.text.close(_inner(width))), box.bottom(remark, width)]


def _inner(width: int) -> int:
    return width - 2 * len(_MARGIN)
