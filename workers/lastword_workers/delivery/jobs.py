"""What keeps a job compact in its chat: one list of steps, and short texts that share messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from lastword_shared.model.events import Segment
from lastword_shared.model.steps import (
    FEW_STEPS,
    SHOWN_STEPS,
    PlanItem,
    Step,
    Steps,
    worded_count,
    worded_time,
)
from lastword_shared.notices import Notice, Wording
from lastword_shared.text.fences import close_fences

SHOWN_PLAN = 6
TICK_SECONDS = 10
"""The time so far is shown from then on, and counts in such steps until it reaches a minute."""
SLOWEST_SECONDS = 30
PAGE_CHARACTERS = 4000
MARKS = {"running": "⏳", "done": "✓", "failed": "✗"}
_PLAN_MARKS = {"pending": "☐", "running": "▸", "done": "☑"}

Escape = Callable[[str], str]


def shown_seconds(seconds: float) -> int:
    """The time so far, which stays the same for as long as the chat would show the same."""
    tick = TICK_SECONDS if seconds < 60 else 60
    return int(max(0, seconds) // tick * tick)


def pace(seconds: float) -> float:
    """The time between two edits of the list, which grows as a job goes on."""
    return min(seconds / 20, SLOWEST_SECONDS)


def step_line(step: Step, wording: Wording, escape: Escape = str) -> str:
    name = wording.tool_names.get(step.name, step.name)
    words = (" ".join(text.split()) for text in (name, step.title) if text)
    return f"{MARKS[step.state]} {': '.join(map(escape, words))}"


def step_list(
    steps: Steps, progress: str, seconds: int, wording: Wording, escape: Escape = str
) -> str:
    """The plan, the latest steps, and how many there have been in what time."""
    latest = list(steps.latest[-SHOWN_STEPS:])
    if latest and progress and latest[-1].state == "running":
        latest[-1] = replace(latest[-1], title=progress)
    time = [wording.say(worded_time(seconds))] if seconds else []
    if steps.count == 1 and not steps.plan:  # A quick one that has ended is worth no edit.
        step = latest[0] if seconds else replace(latest[0], state="running")
        return " · ".join([step_line(step, wording, escape), *time])
    total = " · ".join([wording.say(worded_count(steps.count))] * bool(steps.count) + time)
    lines = [step_line(step, wording, escape) for step in latest] + [f"⏱ {total}"] * bool(total)
    plan = _plan_lines(steps.plan, wording, escape)
    return "\n\n".join(filter(None, map("\n".join, (plan, lines))))


def _plan_lines(plan: Sequence[PlanItem], wording: Wording, escape: Escape) -> Iterator[str]:
    current = next((n for n, item in enumerate(plan) if item.state != "done"), len(plan))
    start = max(0, min(current - 1, len(plan) - SHOWN_PLAN))
    for item in plan[start : start + SHOWN_PLAN]:
        yield f"{_PLAN_MARKS[item.state]} {escape(item.text)}"
    if len(plan) > SHOWN_PLAN:
        done = sum(item.state == "done" for item in plan)
        yield wording.say(Notice("progress.plan", done=done, count=len(plan)))


class Gatherer:
    """Joins the short texts between a job's tools, so that they fill a message together.

    What it returns depends only on the segments. The object only remembers work done.
    """

    def __init__(self, page_limit: int, source_of: Callable[[Segment], str]) -> None:
        """`source_of` gives all that the chat would show of a segment, as Markdown. With a limit
        of 0, nothing is joined."""
        room = min(page_limit, PAGE_CHARACTERS)
        self._short, self._full, self._source_of = room // 4, room * 2 // 5, source_of
        self._seen: Sequence[Segment] = ()
        self._settled: list[Segment] = []
        self._pending, self._tools = "", 0

    def gather(self, segments: Sequence[Segment]) -> tuple[Sequence[Segment], str]:
        """Returns the segments that are settled, and the joined text that more may be added to."""
        if segments[: len(self._seen)] != self._seen:
            self._seen, self._settled, self._pending, self._tools = (), [], "", 0
        for segment in segments[len(self._seen) :]:
            self._add(segment)
        self._seen = segments
        return self._settled, self._pending

    def is_short(self, text: str) -> bool:
        return len(text) <= self._short

    def _add(self, segment: Segment) -> None:
        self._tools += len(segment.tools)
        if self._tools > FEW_STEPS and self.is_short(source := self._source_of(segment)):
            self._pending = joined([self._pending, source])
            if len(self._pending) >= self._full:
                self._settle()
        else:
            self._settle()
            self._settled.append(segment)

    def _settle(self) -> None:
        if self._pending:
            self._settled.append(Segment(self._pending))
            self._pending = ""


def joined(texts: Sequence[str]) -> str:
    *earlier, last = [text for text in texts if text.strip()] or [""]
    return "\n\n".join([*(close_fences(text).rstrip() for text in earlier), last])
