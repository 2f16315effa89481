"""What a chat shows of a job, and what that costs. These tests need no I/O."""

import random
from dataclasses import replace

import pytest

from lastword_shared.model.events import Final, Segment, StepsChanged, Tool
from lastword_shared.model.steps import PlanItem, Step, Steps
from lastword_shared.platform import adapter as base
from lastword_shared.text.body import Layout
from lastword_workers.delivery.fold import fold
from lastword_workers.delivery.plan import Ack, Act, plan
from lastword_workers.delivery.record import overtaken
from lastword_workers.delivery.render import Renderer
from tests.delivery.test_plan import LONG, Turn

TELEGRAM = base.Capabilities((Layout("spans", 4096),), edits=True)


class Job(Turn):
    """It keeps the chat's messages, and one renderer, as an owner does."""

    def __init__(self, **rules):
        super().__init__(TELEGRAM, **rules)
        self.messages, self.made, self._renderer = {}, [], Renderer(self.rules)

    @property
    def step(self):
        screen = self._renderer.render(self.transcript, self.receipts, now=self.now)
        return plan(screen, self.receipts, self.rules, self.now)

    def after(self, seconds):
        """What the chat shows then."""
        self.now += seconds
        while isinstance(act := self.step, Act):
            name = act.intent.message_id or f"m{self.receipts.sends}"
            call, self.messages[name] = self.call()
            self.made.append(call)
            if call == "delete":
                del self.messages[name]
        return list(self.messages.values())

    def run(self, number, words="", name="read"):
        if words:
            self.hear("delta", words).hear("segment")
        for state in ("running", "done"):
            self.hear("tool", tool=Tool(f"c{number}", name, state))
        return self

    def tell(self, steps):
        self.transcript = fold(self.transcript, [StepsChanged("1-0", "t", 1, self.seq, steps)])
        return self

    def finish(self, text):
        said = self.transcript
        return self.hear("final", final=Final((*said.closed, replace(said.open, text=text))))


@pytest.mark.parametrize("tool_status", ["transient", "kept"])
def test_a_slow_tool_shows_its_time(tool_status):
    job = Job(tool_status=tool_status).hear("tool", tool=Tool("c", "build"))
    assert job.after(9) == ["⏳ build"]
    assert "30 s" in job.after(25)[0]
    assert "1 h 1 min" in job.after(3660)[0]


def test_the_list_has_the_latest_steps_their_number_and_the_time():
    job = Job()
    for number in range(8):
        job.run(number, name=f"tool{number}")
    job.hear("tool", tool=Tool("last", "test"))
    assert job.after(125) == ["✓ tool4\n✓ tool5\n✓ tool6\n✓ tool7\n⏳ test\n⏱ 9 steps · 2 min"]


def test_a_long_plan_is_shown_around_its_current_part_and_all_of_it_stays_text():
    parts = [PlanItem(f"part {n}", "done" if n < 9 else "pending") for n in range(20)]
    parts[9] = PlanItem("**[fix](https://example.com)**", "running")
    job = Job().tell(Steps(1, (Step("c", "execute", title="rm `x` # *all*"),), tuple(parts)))
    lines = job.after(1)[0].splitlines()
    assert lines[:2] == ["☑ part 8", "▸ **[fix](https://example.com)**"]
    assert lines[6:] == ["9 of 20 done", "", "⏳ execute: rm `x` # *all*", "⏱ 1 step"]


@pytest.mark.parametrize("tool_status", ["transient", "kept", "off"])
def test_an_hour_of_narrated_steps_takes_few_messages_and_calls_and_loses_no_word(tool_status):
    job, said = Job(tool_status=tool_status), [f"Now w{n}." for n in range(1800)]
    for number, words in enumerate(said):
        job.run(number, words).after(2)
    shown = job.finish("All done.").after(1)
    assert job.step == Ack()
    assert [line for line in "\n".join(shown).splitlines() if line.startswith("Now")] == said
    assert shown[-1] == "All done." and "⏱" not in "".join(shown)
    assert len(shown) < 40 and len(job.made) < 300


def test_the_answer_to_a_long_wait_is_a_new_message_and_the_list_goes():
    job = Job().run(1).run(2)
    job.after(1), job.after(90)
    job.made.clear()
    assert job.finish("Done.").after(1) == ["Done."]
    assert job.made == ["send", "delete"]


def test_text_does_not_take_over_a_status_that_another_turn_has_passed():
    job = Job().run(1)
    job.after(1)
    job.receipts = overtaken(job.receipts)
    assert job.hear("delta", LONG).after(1) == [LONG]
    assert job.made == ["send", "send", "delete"]


def test_a_turn_that_may_stay_silent_shows_neither_its_tools_nor_its_word_for_silence():
    job = Job(may_stay_silent=True).run(1)
    assert job.after(5) == job.hear("delta", "NO_REP").after(5) == []
    assert job.hear("delta", "ORT is missing, so frost is unknown.").after(1) != []


@pytest.mark.parametrize("seed", range(20))
def test_the_pages_of_a_final_do_not_depend_on_what_was_shown_before(seed):
    dice = random.Random(seed)
    job = Job(tool_status=dice.choice(["transient", "kept"]))
    for number in range(dice.randrange(40)):
        words = f"w{number} " * dice.choice([0, 1, 30, 400]) + dice.choice(["", "\n```\nopen"])
        job.run(number, words).after(dice.choice([0, 1, 100]))
    shown = job.finish("The end.").after(1)
    afresh = Job(tool_status=job.rules.tool_status).hear("final", final=job.transcript.final)
    assert afresh.after(0) == shown


def test_a_programs_segments_stay_messages_of_their_own():
    final = Final(tuple(Segment(f"Part {n}") for n in range(10)))
    assert len(Job().hear("final", final=final).after(0)) == 10


def test_with_streaming_off_a_jobs_texts_are_not_held_back():
    job = Job(transport="off")
    for number in range(10):
        assert job.run(number, f"Said {number}.").after(1)[-1] == f"Said {number}."
