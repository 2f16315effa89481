"""The agent role, on arq, through a real SDK."""

import asyncio
import signal

import pytest

from lastword.platform.testing.waiting import until
from lastword_shared.model.messages import File
from lastword_shared.model.model_text import own_words
from lastword_shared.store.delivery.chats import Chats
from tests.support.models import APIS, Gate, Say
from tests.support.pipeline import CHAT
from tests.support.telegram import USER

TOOLS = """
import asyncio, pathlib
from lastword import current_call_id
from lastword_shared.model.messages import File

async def note(word: str, seconds: float = 0) -> str:
    with pathlib.Path(__file__).with_name("runs").open("a") as runs:
        runs.write(f"{word} {current_call_id()}\\n")
    await asyncio.sleep(0 if pathlib.Path(__file__).with_name("hurry").exists() else seconds)
    return f"noted {word}"

def fail() -> str:
    raise OSError("the disk is full")

def draw() -> File:
    return File("plot.png", b"picture", "image/png")
"""


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "notes.py").write_text(TOOLS)
    (tmp_path / "runs").touch()
    return str(tmp_path / "notes.py")


@pytest.fixture
def runs(tmp_path, tools):
    return lambda: (tmp_path / "runs").read_text().splitlines()


def texts(request):
    return [own_words(message["content"] or "") for message in request.messages]


async def test_three_more_messages_during_an_answer_all_reach_the_model_once_and_in_order(pipeline):
    gate = Gate()
    pipeline.model.script(Say("A", gate=gate), "B", "C", "D")
    await pipeline.start()
    await pipeline.ask("1")
    await gate.reached.wait()
    *_, last = [await pipeline.ask(text) for text in "234"]
    gate.open()
    assert await pipeline.delivered(last) == list("ABCD")
    assert texts(pipeline.model.requests[-1]) == list("1A2B3C4")
    assert len(pipeline.model.requests) == 4


async def test_new_waits_its_turn_and_then_forgets_the_conversation(pipeline):
    await pipeline.ask("Before")
    await pipeline.ask("", kind="new")
    after = await pipeline.ask("After")
    await pipeline.start()
    assert await pipeline.delivered(after) == ["ok", "This is a new conversation.", "ok"]
    assert texts(pipeline.model.requests[-1]) == ["After"]


@pytest.mark.parametrize("bound", [{"history_turns": 2}, {"history_chars": 1250}])
async def test_the_history_is_bounded_and_keeps_the_latest_turns(pipeline, bound):
    await pipeline.start(agent=bound | {"system_prompt": "Be brief."})
    *_, last = [await pipeline.ask(letter * 200) for letter in "abcde"]
    await pipeline.delivered(last)
    request = pipeline.model.requests[-1]
    assert [text[0] for text in texts(request)] == list("codoe")
    assert request.body["messages"][0] == {"role": "system", "content": "Be brief."}


async def test_a_tools_error_goes_to_the_model_and_usage_is_recorded(pipeline, tools):
    pipeline.model.script(Say(calls=[("fail", {})]), "Sorry.")
    await pipeline.start(agent={"tools": tools})
    turn = await pipeline.ask()
    assert await pipeline.delivered(turn) == ["Sorry."]
    assert "the disk is full" in texts(pipeline.model.requests[1])[-1]
    assert (await pipeline.store.turns.get(turn)).progress.output_tokens > 0


async def test_a_model_that_never_stops_calling_tools_meets_the_step_limit(pipeline, tools, runs):
    pipeline.model.script(Say(calls=[("note", {"word": "again"})]))
    await pipeline.start(agent={"tools": tools, "max_steps": 3})
    assert await pipeline.delivered(await pipeline.ask()) == [
        "✂️ I stopped at my limit of 3 steps. This had already run: note."
    ]
    assert len(runs()) == 3


async def test_stop_during_the_first_of_two_tools_leaves_a_valid_history(pipeline, tools, runs):
    calls = [("note", {"word": "first", "seconds": 50}), ("note", {"word": "second"})]
    pipeline.model.script(Say("On it.", calls=calls), "Fine.")
    await pipeline.start("agent", "delivery", "watchdog", agent={"tools": tools})
    await pipeline.ask()
    await until(runs)
    await pipeline.store.intake.stop(CHAT)
    shown = await pipeline.delivered(await pipeline.ask("And now?"))
    assert shown == [
        "On it.",
        "⏹ Stopped. This had begun, and its effect is unknown: note.",
        "Fine.",
    ]
    assert [run.split()[0] for run in runs()] == ["first"]
    _, request = pipeline.model.requests
    made = [call["id"] for call in request.messages[1]["tool_calls"]]
    assert made == [message["tool_call_id"] for message in request.messages[2:4]]


async def test_stop_hangs_up_on_the_model_and_keeps_the_text_so_far(pipeline):
    pipeline.model.script(Say("One two three", gate=Gate(after=2)))
    await pipeline.start()
    turn = await pipeline.ask()
    await pipeline.shows("One two")
    await pipeline.store.intake.stop(CHAT)
    assert await pipeline.delivered(turn) == ["One two\n\n⏹ Stopped."]
    await pipeline.model.requests[0].hung_up.wait()


async def test_after_a_failure_the_model_sees_the_question_and_not_our_notice(pipeline):
    pipeline.model.script(Say(status=401, error="Incorrect key sk-0123456789abcdef"), "Here.")
    await pipeline.start()
    await pipeline.ask("What is it?")
    notice, answer = await pipeline.delivered(await pipeline.ask("try again"))
    assert ("refused this bot" in notice, "sk-" in notice, answer) == (True, False, "Here.")
    sent = str(pipeline.model.requests[-1].messages)
    assert ("What is it?" in sent, "try again" in sent, "refused" in sent) == (True, True, False)


async def test_an_empty_reply_ends_in_a_notice_and_never_in_silence(pipeline):
    pipeline.model.script(Say(""))
    await pipeline.start()
    (notice,) = await pipeline.delivered(await pipeline.ask())
    assert "reply was empty" in notice


async def test_old_turns_are_dropped_whole_when_the_context_overflows(pipeline, tools):
    pipeline.model.script(Say(calls=[("note", {"word": "x"})]), "A", "B")
    await pipeline.start(agent={"tools": tools})
    # Each question also names its weekday, so the sizes keep clear of the powers of two of a cut.
    await pipeline.ask("1" * 150)
    await pipeline.delivered(await pipeline.ask("2" * 50))
    full = Say(status=400, error="This model's maximum context length is 8 tokens")
    pipeline.model.script(lambda r: full if len(r.messages) > 3 or r.question == "huge" else "C")
    await pipeline.delivered(await pipeline.ask("3"))
    assert texts(pipeline.model.requests[-1]) == ["2" * 50, "B", "3"]

    assert "more than the model" in (await pipeline.delivered(await pipeline.ask("huge")))[-1]
    assert (await pipeline.delivered(await pipeline.ask("4")))[-1] == "C"
    assert texts(pipeline.model.requests[-1]) == ["3", "C", "4"]
    assert "huge" not in await pipeline.redis("LINDEX", "history", CHAT, -2)


async def test_reasoning_with_no_opening_tag_leaves_only_the_answer(pipeline):
    gate = Gate(after=1)
    pipeline.model.script(Say(["They want a sum.", "</think>It is 4."], gate=gate))
    await pipeline.start()
    turn = await pipeline.ask()
    await pipeline.shows("They want")
    gate.open()
    assert await pipeline.delivered(turn) == ["It is 4."]


@pytest.mark.parametrize(
    ("reply", "limits", "shown"),
    [
        (Say("One two", truncated=True), {}, "One two\n\n✂️ The answer was cut short."),
        (Say("One two three"), {"turn_chars": 7}, "One two\n\n✂️ The answer was cut short: a turn"),
        (
            Say("One two x", gate=Gate(after=2)),
            {"turn_seconds": 2},
            "One two\n\n✂️ I stopped at my time",
        ),
    ],
)
async def test_at_a_limit_the_text_is_kept_and_marked(pipeline, reply, limits, shown):
    pipeline.model.script(reply)
    await pipeline.start(limits=limits)
    (message,) = await pipeline.delivered(await pipeline.ask())
    assert message.startswith(shown)


async def test_a_tools_image_follows_the_text_and_a_path_in_the_text_is_not_opened(pipeline, tools):
    pipeline.model.script(Say(calls=[("draw", {})]), f"See MEDIA:{tools}")
    await pipeline.start(agent={"tools": tools})
    await pipeline.delivered(await pipeline.ask())
    files = [message.file for message in pipeline.telegram.chats[USER].values()]
    assert files == [None, ("plot.png", b"picture")]


async def test_a_users_photo_reaches_the_model_and_stays_out_of_the_history(pipeline):
    await pipeline.start()
    await pipeline.ask("What is this?", files=[File("a.png", b"\x89PNG\r\npicture", "image/png")])
    await pipeline.delivered(await pipeline.ask("Thanks"))
    assert "cGljdHVyZQ" in str(pipeline.model.requests[0].messages)
    assert "cGljdHVyZQ" not in await pipeline.redis("LINDEX", "history", CHAT, 0)


@pytest.mark.parametrize("api", APIS)
async def test_a_turn_that_outlasts_the_grace_period_resumes_at_no_cost_of_a_try(
    pipeline, tools, runs, api
):
    first = Say("Noting.", reasoning="Hmm.", calls=[("note", {"word": "x"})])
    pipeline.model.script(first, Say("Lost words", gate=Gate(after=1)), "Done.")
    sections = {
        "agent": {"tools": tools, "grace_seconds": 0, "max_tries": 1},
        "providers": [pipeline.model.provider(api)],
    }
    await pipeline.start("delivery")
    async with pipeline.roles("agent", **sections):
        turn = await pipeline.ask()
        await pipeline.shows("Lost")
    await pipeline.start("agent", **sections)
    assert await pipeline.delivered(turn) == ["Noting.", "Done."]
    assert len(runs()) == 1
    # The provider's own fields, such as signed thinking, came through the checkpoint unchanged.
    _, before, after = pipeline.model.requests
    assert after.body == before.body


async def test_a_tool_that_was_running_when_its_worker_was_killed_runs_again_with_its_call_id(
    pipeline, tools, runs, tmp_path
):
    calls = [("note", {"word": "quick"}), ("note", {"word": "slow", "seconds": 50})]
    pipeline.model.script(Say(calls=calls), "Done.")
    agent = await pipeline.process("agent", AGENT__TOOLS=tools)
    turn = await pipeline.ask()
    await until(lambda: len(runs()) == 2)
    agent.kill()
    (tmp_path / "hurry").touch()
    await pipeline.start(agent={"tools": tools})
    told = "↻ I was interrupted, so I ran note again."
    assert await pipeline.delivered(turn) == [f"Done.\n\n{told}"]
    _, slow, again = runs()
    assert slow == again


async def test_on_sigterm_an_agent_finishes_its_turn_and_takes_no_other(pipeline):
    gate = Gate(after=1)
    pipeline.model.script(Say("One two", gate=gate))
    agent = await pipeline.process("agent")
    turn = await pipeline.ask()
    await gate.reached.wait()
    agent.send_signal(signal.SIGTERM)
    waiting = await pipeline.ask("Next")
    gate.open()
    assert await agent.wait() == 0
    assert (await pipeline.store.turns.get(turn)).final.text == "One two"
    assert (await pipeline.store.turns.get(waiting)).state == "queued"


async def test_one_process_that_is_stopped_delivers_the_answer_that_it_waited_for(
    pipeline, monkeypatch
):
    async def read_slowly(*arguments, read=Chats.read_page, **options):
        await asyncio.sleep(0.3)  # The agent has stopped before the owner sees the final.
        return await read(*arguments, **options)

    gate = Gate(after=1)
    pipeline.model.script(Say(["Start ", "word " * 3000], gate=gate))
    async with pipeline.roles("agent", "delivery"):
        turn = await pipeline.ask()
        await until(pipeline.telegram.shown)
        monkeypatch.setattr(Chats, "read_page", read_slowly)
        gate.open()
    assert (await pipeline.store.turns.get(turn)).state == "delivered"
