"""Streams of each kind that the protocol's conformance suite has a client accept or reject."""

import json

from lastword_shared.model.address import Address
from tests.support.agui import FINISHED, STARTED, calls, event, result, run, says

HI = says("Hi")
START, CONTENT, END = HI
OOPS = event("RUN_ERROR", message="oops")
HELPER = event("SUBAGENT_STARTED", subagentRunId="s", name="helper")
HELPED = event("SUBAGENT_FINISHED", subagentRunId="s")
IN_TOOL = HELPER | {"parentToolCallId": "c"}
PLAN = event("ACTIVITY_SNAPSHOT", messageId="p", activityType="plan", content={"left": 2})


def chunk(**fields):
    return event("TEXT_MESSAGE_CHUNK", **fields)


def call_chunk(**fields):
    return event("TOOL_CALL_CHUNK", **fields)


def snapshot(*messages):
    return event("MESSAGES_SNAPSHOT", messages=[{"id": "q", "role": "user"}, *messages])


def state(value, *patches):
    deltas = (event("STATE_DELTA", delta=patch) for patch in patches)
    return run(event("STATE_SNAPSHOT", snapshot=value), *deltas, *HI)


def put(path, value, op="add"):
    return {"op": op, "path": path, "value": value}


def bytewise(each):
    return [bytes([byte]) for byte in f"data: {json.dumps(each, ensure_ascii=False)}\n\n".encode()]


ACCEPTED = {
    "chunks": (run(chunk(messageId="m", delta="H"), chunk(delta="i", role="assistant")), "Hi"),
    "raw among chunks": (
        run(chunk(messageId="m", delta="H"), event("RAW", event={}), chunk(delta="i")),
        "Hi",
    ),
    "activities and a signature among chunks": (
        run(
            chunk(messageId="m", delta="H"),
            PLAN,
            chunk(delta="e"),
            event("ACTIVITY_DELTA", messageId="p", activityType="plan", patch=[put("/left", 1)]),
            chunk(delta="y"),
            event("REASONING_ENCRYPTED_VALUE", entityId="m", encryptedValue="x"),
            chunk(delta="!"),
        ),
        "Hey!",
    ),
    "chunks that repeat their call": (
        run(
            *(call_chunk(toolCallId="c", toolCallName="find", delta=piece) for piece in "{}"),
            result("c"),
            *HI,
        ),
        "Hi",
    ),
    "other events within a message": (
        run(START, CONTENT, event("RAW", event=1), event("FUTURE"), PLAN, CONTENT, END),
        "HiHi",
    ),
    "an activity that is not replaced": (run(PLAN, PLAN | {"replace": False}, *HI), "Hi"),
    "unescaped text that arrives byte by byte": (
        run(START, *bytewise(CONTENT | {"delta": "Grüße, שלום, 你好"}), END),
        "Grüße, שלום, 你好",
    ),
    "a newer version": ([STARTED | {"protocolVersion": "1.7"}, *HI, FINISHED], "Hi"),
    "an unreadable version": ([STARTED | {"protocolVersion": "next"}, *HI, FINISHED], "Hi"),
    "a span of reasoning": (
        run(
            event("REASONING_START", messageId="span"),
            *says("hm", name="r", kind="REASONING"),
            event("REASONING_END", messageId="span"),
            *HI,
        ),
        "Hi",
    ),
    "a retired span": (run(event("THINKING_START"), event("THINKING_END"), *HI), "Hi"),
    "split characters": (run(*says("e", "\u0301 \ud83d", "\udc69\u200d", "💻")), "e\u0301 👩‍💻"),
    "two messages": (run(*HI, *says("there", name="n")), "Hi\n\nthere"),
    "reopened": (run(*HI, *says("!")), "Hi!"),
    "interleaved": (run(START, CONTENT, *says("B", name="n"), CONTENT, END), "HiHi\n\nB"),
    "not the assistant's": (run(*says("rules", name="s", role="system"), *HI), "Hi"),
    "an unknown role": (run(*says("Hi", role="host")), "Hi"),
    "reasoning in the assistant's role": (
        run(*says("hm", name="r", kind="REASONING", role="assistant"), *HI),
        "Hi",
    ),
    "unknown things": (
        run(event("FUTURE"), *says("Hi", extra=1), outcome={"type": "later"}, protocolVersion="9"),
        "Hi",
    ),
    "unused things": (
        run(
            event("STEP_STARTED", stepName="one"),
            event("ACTIVITY_DELTA", messageId="none", activityType="plan", patch=[]),
            event("CUSTOM", name="theirs", value=None),
            event("REASONING_ENCRYPTED_VALUE", entityId="none", encryptedValue="x"),
            event("STEP_FINISHED", stepName="one"),
            result("never called"),
            *HI,
        ),
        "Hi",
    ),
    "a snapshot corrects": (
        run(
            *HI, *says("No", name="n"), snapshot({"id": "m", "role": "assistant", "content": "Yo"})
        ),
        "Yo",
    ),
    "only a snapshot": (
        run(
            snapshot({"id": "x", "role": "new"}, {"id": "m", "role": "assistant", "content": "Yo"})
        ),
        "Yo",
    ),
    "an unknown part in a snapshot": (
        run(
            snapshot(
                {"id": "u", "role": "user", "content": [{"type": "smell"}]},
                {"id": "m", "role": "assistant", "content": "Yo"},
            )
        ),
        "Yo",
    ),
    "a snapshot corrects a subagent's chunks": (
        run(
            chunk(messageId="m", delta="Hi", subagentRunId="s"),
            snapshot({"id": "m", "role": "assistant", "content": "Yo"}),
        ),
        "Yo",
    ),
    "two runs": ([*run(*HI), *run(*says("there", name="n"))], "Hi\n\nthere"),
    "a run after an error": ([OOPS, *run(*HI)], "Hi"),
    "a run after a failed run": ([STARTED, OOPS, *run(*HI, outcome={"type": "success"})], "Hi"),
    "words after the end": ([*run(*HI), *says("late", name="n"), b"data: [DONE]\n\n"], "Hi"),
    "a subagent": (run(HELPER, chunk(messageId="m", delta="Hi", subagentRunId="s"), HELPED), "Hi"),
    "chunks of an agent and its subagent in turns": (
        run(
            chunk(messageId="m", delta="H"),
            HELPER,
            chunk(messageId="n", delta="Y", subagentRunId="s"),
            chunk(delta="i"),
            chunk(delta="o", subagentRunId="s"),
            HELPED,
            chunk(delta="!"),
        ),
        "Hi!\n\nYo",
    ),
    "a chunk that leaves its subagent out": (
        run(HELPER, chunk(messageId="m", delta="H", subagentRunId="s"), chunk(delta="i"), HELPED),
        "Hi",
    ),
    "an unannounced subagent": (run(*says("Hi", subagentRunId="s")), "Hi"),
    "a subagent that is named only at the start": (
        run(START | {"subagentRunId": "s"}, CONTENT, END),
        "Hi",
    ),
    "a subagent that fails": (run(HELPER, HELPED | OOPS | {"type": "SUBAGENT_ERROR"}, *HI), "Hi"),
    "a subagent in a tool": (
        run(
            *calls("c"),
            IN_TOOL,
            *says("notes", name="n", subagentRunId="s"),
            HELPED,
            result("c"),
            *HI,
        ),
        "Hi",
    ),
    "a byte order mark": ([b"\xef\xbb\xbf", *run(*HI)], "Hi"),
    "framing": (
        [b": hello\r\n\r\n", STARTED, *HI, b"id: 1\r\ndata:" + json.dumps(FINISHED).encode()],
        "Hi",
    ),
}

REJECTED = {
    "came before RUN_STARTED": [*HI, FINISHED],
    "RUN_STARTED came within": run(STARTED),
    "TEXT_MESSAGE_CONTENT came without": run(CONTENT),
    "REASONING_MESSAGE_CONTENT came without": run(says("hm", kind="REASONING")[1]),
    "STEP_FINISHED came without": run(event("STEP_FINISHED", stepName="one")),
    "SUBAGENT_FINISHED came without": run(HELPED),
    "an id is too long": run(*says("Hi", name="m" * 5000)),
    "came twice": run(START, START),
    "TEXT_MESSAGE_START was open": run(START, CONTENT),
    "SUBAGENT_STARTED was open": run(HELPER, *HI),
    "another subagent": run(START, CONTENT | {"subagentRunId": "s"}),
    "TOOL_CALL_END names another": run(
        calls("c")[0] | {"subagentRunId": "s"}, calls("c")[-1] | {"subagentRunId": "t"}
    ),
    "several subagents": run(
        *(chunk(messageId=name, subagentRunId=name) for name in "st"), chunk(delta="Hi")
    ),
    "START has no valid messageId": run(chunk(delta="Hi")),
    "no valid name": run(event("SUBAGENT_STARTED", subagentRunId="s")),
    "no valid delta": run(START, CONTENT | {"delta": 7}),
    "no valid outcome": run(*HI, outcome=[]),
    "no valid messageId": run(chunk(messageId="m"), event("CUSTOM", name="x"), chunk(delta="Hi")),
    "no valid toolCallName": run(call_chunk(toolCallId="c")),
    "changes its role": run(chunk(messageId="m"), chunk(role="user")),
    "changes its toolCallName": run(
        call_chunk(toolCallId="c", toolCallName="a"), call_chunk(toolCallName="b")
    ),
    "needs interrupts": run(*HI, outcome={"type": "interrupt", "interrupts": []}),
    "lacks an id": run(snapshot({"role": "assistant"})),
    "not base64": run(
        event("CUSTOM", name="lastword.file", value={"name": "a", "mime": "b", "data": "?"})
    ),
    "has no type": run([]),
    "over 1,000,000 values": run(event("STATE_SNAPSHOT", snapshot=[0] * 1_000_001)),
    "a snapshot has over": run(snapshot(*[{"id": "m", "role": "assistant"}] * 40_001)),
    "malformed JSON": [STARTED, *HI, b"data: {]\n\n"],
}

STATES = {
    "patched": (state({"a": [1]}, [put("/a/-", 2) | {"extra": 1}]), {"a": [1, 2]}),
    "an unknown operation": (state({}, [put("/a", 1, "increment"), put("/b", 2)]), {"b": 2}),
    "a patch that fails halfway": (state({}, [put("/a", 1), put("/x/y", 2)], [{"op": "add"}]), {}),
    "replaced": (run(*state({"a": 1})[1:-1], event("STATE_SNAPSHOT", snapshot={"b": 2})), {"b": 2}),
    "a removal with a value": (state({"a": 1, "b": 2}, [put("/a", 1, "remove")]), {"b": 2}),
    "set within a tool": (
        run(IN_TOOL, event("STATE_DELTA", delta=[put("/a", 1)], subagentRunId="s"), HELPED, *HI),
        {"a": 1},
    ),
    "zero": (state(0), 0),
    "false": (state(False), False),
    "null": (state(None), None),
    "too large": (state({"a": "x" * 300_000}), {}),
    "too large by its messages": (state({"a": 1, "messages": ["x" * 300_000]}), {"a": 1}),
    "doubled": (state({"a": [1]}, [{"op": "copy", "from": "/a", "path": "/a/-"}] * 60), {}),
}


def chat(name):
    return Address("telegram", name.replace(" ", "_").replace("'", "").replace(",", ""))


async def test_what_a_client_must_accept(shop):
    await shop.start(roles=["agent"])
    for name, (stream, text) in ACCEPTED.items():
        shop.script(stream)
        turn = await shop.answer(chat=chat(name))
        assert (name, turn.progress.error, turn.progress.status, turn.final.text) == (
            name,
            "",
            "done",
            text,
        )


async def test_what_a_client_must_reject_is_tried_three_times_and_shows_nothing(shop):
    await shop.start(roles=["agent"])
    for problem, stream in REJECTED.items():
        shop.script(stream)
        shop.runs.clear()
        turn = await shop.answer(chat=chat(problem))
        assert problem in turn.progress.error
        said = [each.text for each in turn.final.segments if "starting again" not in each.text]
        assert (turn.progress.status, said, len(shop.runs)) == ("failed", [], 3)


async def test_the_next_run_gets_the_state(shop):
    await shop.start(roles=["agent"])
    for name, (stream, kept) in STATES.items():
        shop.script(stream, run(*HI))
        notice = (await shop.answer(chat=chat(name))).final.notice
        await shop.answer(chat=chat(name))
        assert (name, shop.runs[-1]["state"]) == (name, kept)
        assert ("too large" in notice) == (name in ("too large", "doubled"))


async def test_how_a_run_may_end_short_of_an_answer(shop):
    cut_short = event("CUSTOM", name="lastword.truncated", value=True)
    endings = [
        run(*HI, outcome={"type": "cancelled"}),
        [*run(*HI), OOPS],
        run(*HI, cut_short),
        run(),
    ]
    await shop.start(*endings, roles=["agent"])
    finals = [(await shop.answer()).final for _ in endings]
    assert [(final.status, final.text) for final in finals] == [
        ("stopped", "Hi"),
        ("failed", "Hi"),
        ("truncated", "Hi"),
        ("failed", ""),
    ]


async def test_a_stream_that_closes_before_its_run_ends_is_no_answer(shop, pipeline):
    shop.script([STARTED, *HI])
    await pipeline.start("agent", agent={"wait_seconds": 0}, **shop.sections())
    turn = await shop.answer()
    assert turn.progress.status == "failed" and "ended before its run did" in turn.progress.error


async def test_nothing_is_shown_of_the_subagents_within_a_tool(shop):
    start, *untagged = says("Private.", name="r", kind="REASONING")
    nested = {"subagentRunId": "t"}
    within = [
        start | {"subagentRunId": "s"},
        *untagged,
        HELPER | nested | {"parentSubagentRunId": "s"},
        *says("Notes.", name="n", **nested),
        HELPED | nested,
    ]
    await shop.start(run(*calls("c"), IN_TOOL, *within, HELPED, result("c"), *HI), roles=["agent"])
    segments = (await shop.answer()).final.segments
    assert "".join(each.reasoning + each.text for each in segments) == "Hi"


async def test_reasoning_is_shown_and_goes_back_only_if_it_is_signed(shop):
    retired = [
        event(f"THINKING_TEXT_MESSAGE_{k}", delta="Old. ") for k in ("START", "CONTENT", "END")
    ]
    signed = event("REASONING_ENCRYPTED_VALUE", entityId="r", encryptedValue="sig")
    parts = [{"type": "text", "text": "found"}, {"type": "image", "source": {"type": "file"}}]
    pieces = [call_chunk(toolCallId="c", toolCallName="find", delta="{"), call_chunk(delta="}")]
    thought = says("New.", name="r", kind="REASONING")
    await shop.start(run(*retired, *thought, signed, *pieces, result("c", parts), *HI))
    turn = await shop.answer()
    assert turn.final.segments[0].reasoning == "Old. New."
    await shop.answer()
    _, reasoning, call, found, *_ = shop.runs[1]["messages"]
    assert reasoning == {"id": "r", "role": "reasoning", "content": "New.", "encryptedValue": "sig"}
    assert (call["toolCalls"][0]["function"]["arguments"], found["content"]) == ("{}", "found")


async def test_the_metadata_of_every_event_goes_back_on_its_message_or_call(shop):
    def annotated(events):
        return [each | {"metadata": {f"k{n}": n, "last": [n]}} for n, each in enumerate(events)]

    await shop.start(run(*annotated(HI), *annotated(calls("c")), result("c")), roles=["agent"])
    await shop.answer()
    await shop.answer()
    message, merged = shop.runs[1]["messages"][1], {"k0": 0, "k1": 1, "k2": 2, "last": [2]}
    assert message["metadata"] == message["toolCalls"][0]["metadata"] == merged


async def test_a_last_chunk_may_bring_only_metadata(shop):
    metadata = {"shop/trace": None, "shop/cost": 0}
    stream = run(chunk(messageId="m", delta="Hi"), chunk(metadata=metadata))
    await shop.start(stream, roles=["agent"])
    await shop.answer()
    await shop.answer()
    assert shop.runs[1]["messages"][1]["metadata"] == metadata


async def test_a_request_declares_its_version(shop):
    await shop.start(run(*HI), roles=["agent"])
    await shop.answer()
    assert shop.runs[0]["protocolVersion"] == "1.0"
