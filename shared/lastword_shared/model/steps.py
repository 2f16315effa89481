"""Where a job stands: how many tools it has called, the latest of them, and its plan."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from lastword_shared.notices import Notice

SHOWN_STEPS = 5
MOST_RUNNING = 50
MOST_PLANNED = 30
TITLE_CHARACTERS = 80
FEW_STEPS = 5
"""A turn with more is a job, and what it says between its tools shares messages."""


@dataclass(frozen=True, slots=True)
class Step:
    call: str
    name: str
    state: Literal["running", "done", "failed"] = "running"
    title: str = ""
    """It says what the call is about, or how far it is."""


@dataclass(frozen=True, slots=True)
class PlanItem:
    text: str
    state: Literal["pending", "running", "done"] = "pending"


@dataclass(frozen=True, slots=True)
class Steps:
    """Its size is bounded, however many steps there have been."""

    count: int = 0
    latest: tuple[Step, ...] = ()
    """Those that run, and the last few that have ended."""
    plan: tuple[PlanItem, ...] = ()

    @property
    def running(self) -> list[Step]:
        return [step for step in self.latest if step.state == "running"]

    def find(self, call: str) -> Step | None:
        return next((step for step in self.latest if step.call == call), None)

    def with_step(self, step: Step) -> Self:
        """Some models give every call the same id, so one that runs again is a new step."""
        known = self.find(step.call)
        is_new = known is None or (known.state != "running" and step.state == "running")
        if known and not (is_new or step.title):
            step = replace(step, title=known.title)
        latest = [*(each for each in self.latest if each is not known), step]
        ended = [each for each in latest if each.state != "running"]
        running = [each for each in latest if each.state == "running"]
        return replace(
            self,
            count=self.count + is_new,
            latest=(*ended[-SHOWN_STEPS:], *running[-MOST_RUNNING:]),
        )

    def with_steps(self, steps: Iterable[Step]) -> Self:
        result = self
        for step in steps:
            result = result.with_step(step)
        return result


def worded_count(count: int) -> Notice:
    return Notice("progress.steps", count=count)


def worded_time(seconds: float) -> Notice:
    """A length of time, which is the coarser the longer it is."""
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours:
        return Notice("progress.hours", hours=hours, minutes=minutes)
    if minutes:
        return Notice("progress.minutes", minutes=minutes)
    return Notice("progress.seconds", seconds=int(seconds))
