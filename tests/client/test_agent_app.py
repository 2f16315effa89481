"""A function that is served as an agent, through uvicorn and a real socket."""

import asyncio
import base64
import json
import runpy

import aiohttp
import pytest

from lastword.platform.testing.waiting import until
from lastword_client import File, Sender
from tests.support.deployment import ROOT
from tests.support.served import ASKED, RUN, events_of, of_type, served, text_of


def used(tool):
    call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    return [
        {"id": "m2", "role": "assistant", "content": "Let me look.", "toolCalls": [call]},
        {"id": "m3", "role": "tool", "toolCallId": "c", "content": "done"},
    ]


async def look_it_up(question, turn):
    await turn.reasoning("Hm.")
    await turn.text("Let me look.")
    await turn.tool("search")
    await turn.tool("search", "done")
    return "Found it."


async def test_every_part_of_a_run_is_opened_and_closed(serve):
    events = await events_of(await serve(look_it_up))
    text = ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"]
    assert [event["type"] for event in events] == [
        *["RUN_STARTED", "REASONING_START", "REASONING_MESSAGE_START"],
        *["REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END", "REASONING_END", *text],
        *["TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_RESULT", *text],
        "RUN_FINISHED",
    ]
    assert len({event["toolCallId"] for event in events if "toolCallId" in event}) == 1
    assert events[0]["protocolVersion"] == "1.0"


async def test_the_function_gets_the_sender_the_files_the_history_and_its_state(serve):
    seen = []

    async def answer(question, turn):
        seen.append(question)
        await turn.keep({"count": question.state["count"] + 1})

    source = {"type": "data", "value": base64.b64encode(b"png").decode(), "mimeType": "image/png"}
    photo = {"type": "image", "source": source, "metadata": {"filename": "a.png"}}
    about = {"chat": "api:1", "conversation": "c", "sender": {"id": "7", "name": "Ann"}}
    latest = ASKED | {"content": [{"type": "text", "text": "And this?"}, photo]}
    events = await events_of(
        await serve(answer),
        messages=[ASKED, {"id": "m2", "role": "assistant", "content": "Hello"}, latest],
        state={"count": 1},
        forwardedProps={"lastword": about},
    )
    (question,) = seen
    assert (question.text, question.files) == ("And this?", [File("a.png", b"png", "image/png")])
    assert (question.chat, question.sender) == ("api:1", Sender("7", "Ann"))
    assert (question.conversation, question.thread) == ("c", "t")
    assert [message["content"] for message in question.history] == ["Hi", "Hello"]
    assert {"type": "STATE_SNAPSHOT", "snapshot": {"count": 2}} in events


@pytest.mark.parametrize(
    ("tool", "said"), [("search", "Found it."), ("other", "Let me look.Found it.")]
)
async def test_what_the_chat_kept_of_a_broken_run_is_not_said_again(serve, tool, said):
    assert text_of(await events_of(await serve(look_it_up), messages=[ASKED, *used(tool)])) == said


@pytest.mark.parametrize(
    ("decision", "said"),
    [
        ({"status": "resolved", "payload": {"approved": True}}, "Refunded."),
        ({"status": "resolved", "payload": {"approved": "no"}}, "Left alone."),
        ({"status": "cancelled"}, "Left alone."),
    ],
)
async def test_an_approval_ends_the_run_and_its_decision_starts_the_next(serve, decision, said):
    async def answer(question, turn):
        if "refund" not in question.decisions:
            return await turn.ask("Refund 5 euros?", id="refund")
        return "Refunded." if question.decisions["refund"] else "Left alone."

    http = await serve(answer)
    (interrupt,) = (await events_of(http))[-1]["outcome"]["interrupts"]
    assert interrupt["message"] == "Refund 5 euros?"
    resume = [{"interruptId": interrupt["id"]} | decision]
    assert text_of(await events_of(http, resume=resume)) == said


async def test_a_function_that_asks_twice_still_has_the_first_decision(serve):
    async def answer(question, turn):
        for step in ("plan", "pay"):
            if step not in question.decisions:
                return await turn.ask("May I?", id=step)
        return "Paid."

    events = await events_of(
        await serve(answer),
        resume=[{"interruptId": "pay", "status": "resolved", "payload": {"approved": True}}],
        forwardedProps={"lastword": {"resumed": {"approved": {"plan": True}, "results": 0}}},
    )
    assert text_of(events) == "Paid."


@pytest.mark.parametrize(("results", "said"), [(0, "Found it."), (1, "Let me look.Found it.")])
async def test_only_what_followed_the_decision_counts_as_a_broken_run(serve, results, said):
    events = await events_of(
        await serve(look_it_up),
        messages=[ASKED, *used("search")],
        resume=[{"interruptId": "look", "status": "cancelled"}],
        forwardedProps={"lastword": {"resumed": {"approved": {}, "results": results}}},
    )
    assert text_of(events) == said


async def test_a_question_that_is_repeated_after_a_break_is_not_its_own_history(serve):
    async def answer(question, turn):
        await look_it_up(question, turn)
        return f"{question.text} after {len(question.history)}"

    events = await events_of(
        await serve(answer),
        messages=[ASKED, *used("search"), ASKED | {"id": "again"}],
        forwardedProps={"lastword": {"repeated": True}},
    )
    assert text_of(events) == "Hi after 0"


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"X-Forwarded-For": "192.0.2.1"}, 401),
        (None, {"Forwarded": "for=192.0.2.1"}, 401),
        (None, {"Origin": "https://example.com", "Content-Type": "text/plain"}, 415),
        ("secret", {"X-Forwarded-For": "192.0.2.1", "Authorization": "Bearer secret"}, 200),
    ],
)
async def test_without_a_token_only_programs_on_this_machine_are_served(
    serve, token, headers, status
):
    http = await serve(look_it_up, token=token)
    async with http.post("/", data=json.dumps(RUN), headers=headers) as response:
        assert response.status == status


async def test_a_function_may_yield_its_text(serve):
    async def answer(question, turn):
        yield "You said "
        yield question.text

    assert text_of(await events_of(await serve(answer))) == "You said Hi"


async def test_a_state_is_sent_once_and_just_before_the_next_result(serve):
    async def answer(question, turn):
        await turn.keep(1)
        return await look_it_up(question, turn)

    kinds = [event["type"] for event in await events_of(await serve(answer))]
    assert kinds.index("STATE_SNAPSHOT") == kinds.index("TOOL_CALL_RESULT") - 1
    assert kinds.count("STATE_SNAPSHOT") == 1


async def test_an_error_ends_the_run_and_keeps_its_words_to_itself(serve):
    async def answer(question, turn):
        raise KeyError("hunter2")

    last = (await events_of(await serve(answer)))[-1]
    assert last == {"type": "RUN_ERROR", "message": "the agent raised KeyError"}


async def test_a_hang_up_cancels_the_function(serve):
    ended = asyncio.Event()

    async def answer(question, turn):
        try:
            await asyncio.Future()
        finally:
            ended.set()

    async with (await serve(answer)).post("/", json=RUN) as response:
        await response.content.readline()
        response.close()
    await until(ended.is_set)


@pytest.mark.parametrize(
    ("method", "token", "body", "status"),
    [
        ("POST", "wrong", RUN, 401),
        ("GET", "secret", None, 405),
        ("POST", "secret", RUN | {"messages": []}, 400),
        ("POST", "secret", [1], 400),
        ("POST", "secret", RUN, 200),
    ],
)
async def test_a_bad_request_is_refused(serve, method, token, body, status):
    http = await serve(look_it_up, token="secret")
    headers = {"Authorization": f"Bearer {token}"}
    async with http.request(method, "/", json=body, headers=headers) as response:
        assert response.status == status


@pytest.mark.parametrize(("about", "said"), [({"scheduled": True}, "True"), ({}, "False")])
async def test_the_function_knows_whether_a_schedule_asks(serve, about, said):
    async def answer(question, turn):
        return str(question.scheduled)

    assert text_of(await events_of(await serve(answer), forwardedProps={"lastword": about})) == said


async def test_the_function_gets_the_accounts_metadata(serve):
    async def answer(question, turn):
        return question.metadata["plan"]

    ours = {"lastword": {"metadata": {"plan": "gold"}}}
    assert text_of(await events_of(await serve(answer), forwardedProps=ours)) == "gold"


async def test_a_plan_is_sent_whole_and_a_wrong_state_is_named(serve):
    async def answer(question, turn):
        await turn.plan([("Read", "done"), ("Fix", "running")])
        with pytest.raises(ValueError, match="pending, running or done, not 'completed'"):
            await turn.plan([("Read", "completed")])

    _, plan, last = await events_of(await serve(answer))
    steps = [{"text": "Read", "state": "done"}, {"text": "Fix", "state": "running"}]
    assert plan == {"type": "CUSTOM", "name": "lastword.plan", "value": steps}
    assert last["type"] == "RUN_FINISHED"


async def test_a_running_call_is_announced_again_only_if_it_has_changed(serve):
    async def answer(question, turn):
        await turn.tool("bash", title="npm")
        await turn.tool("bash", detail='{"command": "npm test"}')
        await turn.tool("bash", title="npm")
        await turn.tool("bash", title="npm test")
        await turn.tool("bash", "failed", title="npm test (3)", detail="3 failed")

    _, *events, result, _ = await events_of(await serve(answer))
    titles = [start["metadata"]["lastword.title"] for start in of_type("TOOL_CALL_START", events)]
    assert titles == ["npm", "npm", "npm test"]
    arguments = [event["delta"] for event in of_type("TOOL_CALL_ARGS", events)]
    assert arguments == ["{}", *['{"command": "npm test"}'] * 2]
    assert {event["toolCallId"] for event in events} == {result["toolCallId"]}
    assert (result["content"], result["metadata"]["lastword.title"]) == ("3 failed", "npm test (3)")
    assert result["metadata"]["lastword.failed"]


@pytest.mark.parametrize(
    ("status", "sign"),
    [
        ("failed", {"type": "RUN_ERROR", "message": "no disk"}),
        ("stopped", {"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}}),
        ("truncated", {"type": "CUSTOM", "name": "lastword.truncated"}),
    ],
)
async def test_the_function_may_say_how_its_turn_ends(serve, status, sign):
    async def answer(question, turn):
        await turn.end_as(status, "no disk")

    assert (await events_of(await serve(answer)))[1].items() >= sign.items()


async def test_a_cancelled_approval_can_be_told_from_a_denied_one(serve):
    async def answer(question, turn):
        return f"{question.decisions} {set(question.cancelled)}"

    denied = {"interruptId": "a", "status": "resolved", "payload": False}
    resume = [denied, {"interruptId": "b", "status": "cancelled"}]
    events = await events_of(await serve(answer), resume=resume)
    assert text_of(events) == "{'a': False, 'b': False} {'b'}"


@pytest.mark.parametrize("call", ["", "7"])
async def test_a_call_that_is_only_said_to_be_done_is_announced_too(serve, call):
    async def answer(question, turn):
        await turn.tool("build", "done", call=call)

    _, start, _, _, result, _ = await events_of(await serve(answer))
    assert (start["toolCallName"], start["toolCallId"]) == ("build", result["toolCallId"])


@pytest.mark.parametrize("call", ["refund", "c1"])
@pytest.mark.parametrize("states", [["done"], ["running", "done"]])
async def test_the_call_that_was_asked_about_gets_the_result(serve, call, states):
    async def answer(question, turn):
        if not question.decisions:
            await turn.tool("refund", call=call)
            return await turn.ask("May I?", call=call)
        for state in states:
            await turn.tool("refund", state, call=call)

    http = await serve(answer)
    _, start, *_, last = await events_of(http)
    (interrupt,) = last["outcome"]["interrupts"]
    assert (interrupt["reason"], interrupt["toolCallId"]) == ("tool_call", start["toolCallId"])

    made = {"id": start["toolCallId"], "function": {"name": "refund", "arguments": "{}"}}
    events = await events_of(
        http,
        messages=[ASKED, {"id": "m2", "role": "assistant", "toolCalls": [made]}],
        resume=[{"interruptId": "approval", "status": "resolved", "payload": True}],
    )
    assert {event["toolCallId"] for event in events[1:-1]} == {start["toolCallId"]}
    assert len(of_type("TOOL_CALL_START", events)) == states.count("running")


async def test_the_example_keeps_a_quotation_out_of_its_list():
    app = runpy.run_path(ROOT / "examples/agents/with_a_function.py")["app"]
    asked = ASKED | {"content": '<quote kind="sent" by="you">\nIt is done.\n</quote>\nmilk'}
    async with served(app) as server, aiohttp.ClientSession(server.url) as http:
        assert text_of(await events_of(http, messages=[asked])) == "Your list: milk."
