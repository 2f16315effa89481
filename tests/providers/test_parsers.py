import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_producer.backends.builtin.providers import (
    anthropic_messages,
    openai_chat,
    openai_responses,
)
from lastword_producer.backends.builtin.providers.base import TokenCounts
from lastword_producer.backends.failures import Failure, FailureKind
from lastword_producer.writing.tags import TagFilter
from lastword_shared.settings.providers import ProviderSettings
from tests.support.model_wire import FORMATS, OUTPUT_TOKENS, Content, chunk, encode
from tests.support.models import APIS
from tests.support.sinks import Screen

PARSERS = {
    "openai-chat": openai_chat.DIALECT.parser,
    "openai-responses": openai_responses.DIALECT.parser,
    "anthropic": anthropic_messages.DIALECT.parser,
}
RICH = Content(
    ["Héllo ", "wörld 😀"], ["hm", "m"], [("c1", "add", '{"a": 1}'), ("c2", "now", "{}")]
)
seeded = settings(derandomize=True, max_examples=120, deadline=None)


def parse(events, api="openai-chat", **fields):
    screen = Screen()
    parser = PARSERS[api](TagFilter(screen))
    for event in events:
        parser.feed(encode(event))
    reply = parser.finish(ProviderSettings(api=api, model="m", **fields))
    assert reply.message.text == screen.shown
    return reply, screen


def events_of(content, api):
    return [event for event, _ in FORMATS[api][1](content)]


def call(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "fragments",
    [
        [
            call("a", '{"x":', id="1", index=0),
            call(None, "1}", index=0),
            call("b", id="2", index=0),
        ],
        [call("a", '{"x":', id="1"), call(None, "1}"), call("b", "{}", id="2")],
        [call("a", '{"x":', index=0), call("b", "{}", index=1), call(None, "1}", index=0)],
        [call("a", '{"x":1}'), call("b", "{}")],
        [call("a", '{"x":1}', id="same", index=0), call("b", "", id="same", index=1)],
        [call("a", '{"x":', id="1"), call("a", "1}", id="1"), call("a", "", id="1"), call("b")],
        [call("a", "", id="1", index=0), call("", '{"x":1}', id="2", index=0), call("b", id="3")],
        [call("a", {"x": 1}, id=7, index="0"), call("b", {}, id=None, index=None)],
    ],
)
def test_two_calls_stay_two_however_loosely_they_are_numbered(fragments):
    calls = parse([*fragments, chunk("stop")])[0].message.calls
    assert [(each.name, json.loads(each.arguments)) for each in calls] == [
        ("a", {"x": 1}),
        ("b", {}),
    ]
    assert len({each.id for each in calls} - {""}) == 2


def test_a_call_without_an_id_gets_one_that_the_provider_is_told_too(api):
    events = events_of(Content([], [], [("", "add", "{}")]), api)
    first, second = (parse(events, api)[0].message for _ in range(2))
    assert first.calls[0].id != second.calls[0].id
    assert api == "openai-chat" or first.calls[0].id in json.dumps(first.native.data)


def test_odd_frames_lose_no_text_and_print_no_object():
    reply, screen = parse(
        [
            b"\xef\xbb\xbf: comment\r\n\r\ndata:\n\ndata: null\n\n",
            {"choices": [], "usage": None, "error": None},
            {"choices": [{"delta": None}, 3]},
            chunk(content=None, tool_calls=None, reasoning={"odd": 1}),
            chunk(content=[{"type": "text", "text": "One "}, {"type": "image"}, "two "]),
            chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
            chunk(content={"odd": 1}),
            chunk(content=5),
            b'data:{"choices": [{"delta":\r\ndata: {"content": "three "}}]}\r\n\r\n',
            chunk("stop", content="four"),
            b'data: {"usage": {"prompt_tokens": 3, "completion_tokens": 4}}',
        ]
    )
    assert (screen.shown, screen.thought, reply.usage) == (
        "One two three four",
        "hm",
        TokenCounts(3, 4),
    )


def test_reasoning_under_either_name_or_both_is_one_stream():
    both = chunk(reasoning="c", reasoning_content="c")
    events = [chunk(reasoning="a"), chunk(reasoning_content="b"), both, chunk("stop", content="x")]
    assert parse(events)[1].thought == "abc"


def test_done_without_a_finish_reason_is_not_a_whole_answer():
    with pytest.raises(Failure, match="unfinished"):
        parse([chunk(content="Half"), b"data: [DONE]\n\n"])


def test_an_emoji_split_between_deltas_is_rejoined_and_a_lone_half_replaced(api):
    deltas = ["a\ud83d", "\ude00b", "\udc00", "\ud83d", "c", "\ud83d"]
    reply, screen = parse(events_of(Content(deltas, deltas, [("c", "f", '"\ud83d"')]), api), api)
    assert screen.shown == screen.thought == "a😀b\ufffd\ufffdc\ufffd"
    assert orjson.dumps(reply)


def test_a_reply_that_used_every_token_is_cut_short_though_the_server_does_not_say(api):
    reply, _ = parse(events_of(RICH, api), api, max_tokens=OUTPUT_TOKENS)
    assert (reply.truncated, reply.message.calls) == (True, ())


def test_a_call_that_was_begun_is_not_silently_lost():
    begun = {"type": "response.function_call_arguments.delta", "delta": "{"}
    with pytest.raises(Failure, match="unfinished"):
        parse(
            [begun, *events_of(Content(["Adding."], [], []), "openai-responses")],
            "openai-responses",
        )


def test_responses_that_come_only_in_the_last_event_are_shown():
    reply, screen = parse(events_of(RICH, "openai-responses")[-1:], "openai-responses")
    assert (screen.shown, screen.thought, len(reply.message.calls)) == ("Héllo wörld 😀", "hmm", 2)


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("openai-chat", {"error": {"code": 502, "message": "upstream"}}, FailureKind.UNAVAILABLE),
        ("openai-chat", {"error": {"code": "429"}}, FailureKind.THROTTLED),
        ("openai-chat", {"error": "over the maximum context length"}, FailureKind.TOO_LONG),
        ("openai-chat", chunk("error"), FailureKind.BROKEN),
        (
            "anthropic",
            {"type": "error", "error": {"type": "overloaded_error"}},
            FailureKind.UNAVAILABLE,
        ),
        (
            "anthropic",
            {"type": "error", "error": {"type": "authentication_error"}},
            FailureKind.DENIED,
        ),
        (
            "openai-responses",
            {"type": "error", "code": "rate_limit_exceeded"},
            FailureKind.THROTTLED,
        ),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
            FailureKind.TOO_LONG,
        ),
    ],
)
def test_an_error_inside_a_stream_is_classed_by_what_it_says(api, event, kind):
    with pytest.raises(Failure) as caught:
        parse([event], api)
    assert caught.value.kind is kind


@pytest.mark.parametrize(
    ("opening", "repeated", "times", "limit"),
    [
        (b"data: ", b"x" * 100_000, 81, "an event is over"),
        (b"", b"data: " + b"x" * 100_000 + b"\n", 81, "an event is over"),
        (b"{", b" " * 100_000, 81, "the body is over"),
        (b"", b":" + b"x" * 1_000_000 + b"\n", 65, "the stream is over"),
        (call("a", id="1"), call(None, "x" * 100_000), 11, "tool arguments are over"),
        (b"", call("a", "{}"), 129, "over 128 tool calls"),
    ],
    ids=["line", "event", "body", "stream", "arguments", "calls"],
)
def test_an_endless_response_is_refused(opening, repeated, times, limit):
    with pytest.raises(Failure) as caught:
        parse([opening, *[repeated] * times])
    assert limit in caught.value.detail


@pytest.mark.parametrize("api", APIS)
def test_any_cutting_of_the_bytes_gives_the_same_reply(api):
    stream = b"".join(map(encode, events_of(RICH, api))).replace(b"\\u00e9", "é".encode())
    body = json.dumps(FORMATS[api][0](RICH), ensure_ascii=False).encode()
    for data in stream, stream.replace(b"\n", b"\r\n"), b"\n " + body:
        whole = parse([data], api)[0]
        assert whole.message.text == "Héllo wörld 😀"
        for size in range(1, 30):
            assert (
                parse([data[at : at + size] for at in range(0, len(data), size)], api)[0] == whole
            )


def reply_or_failure(events, api):
    try:
        reply, _ = parse(events, api)
    except Failure as failure:
        assert failure.detail
    else:
        assert reply.message.text or reply.message.calls
        assert orjson.dumps(reply)


@seeded
@given(st.sampled_from(APIS), st.integers(0, 2500), st.integers(0, 40), st.binary(max_size=20))
def test_any_bytes_give_a_reply_or_a_classified_error(api, at, length, noise):
    stream = b"".join(map(encode, events_of(RICH, api)))
    for data in noise, b"data: " + noise, b"{" + noise, stream[:at] + noise + stream[at + length :]:
        reply_or_failure([data], api)


ODD = [None, True, -1, 10**30, 1.5, float("nan"), "", "x\ud83d", [], [None], [[]], {}, {"a": {}}]


def mutations(value):
    """Copies of a JSON value, each with one part missing or replaced by an odd one."""
    yield from ODD
    if isinstance(value, dict):
        for key in value:
            yield {name: part for name, part in value.items() if name != key}
            yield from (value | {key: odd} for odd in mutations(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in mutations(item))


def test_any_field_of_any_type_gives_a_reply_or_a_classified_error(api):
    events = events_of(RICH, api)
    frames = [encode(event) for event in events]
    for at, event in enumerate(events):
        for odd in mutations(event):
            frame = f"data: {json.dumps(odd)}\n\n".encode()
            reply_or_failure([*frames[:at], frame, *frames[at + 1 :]], api)
    for odd in mutations(FORMATS[api][0](RICH)):
        reply_or_failure([json.dumps(odd).encode()], api)
    reply_or_failure([b"data: " + b"[" * 100_000], api)


@pytest.mark.parametrize(
    ("api", "good", "unknown"),
    [
        ("openai-chat", '"finish_reason": "tool_calls"', '"finish_reason": "no_resource"'),
        ("anthropic", '"stop_reason": "tool_use"', '"stop_reason": "pause_turn"'),
        ("anthropic", '"stop_reason": "tool_use"', '"stop_reason": "schema_enforcement_failed"'),
        ("openai-responses", '"status": "completed"', '"status": "paused"'),
    ],
)
def test_only_a_known_stop_reason_makes_a_reply_whole(api, good, unknown):
    frames = [encode(e).replace(good.encode(), unknown.encode()) for e in events_of(RICH, api)]
    reply, _ = parse(frames, api)
    assert (reply.truncated, reply.message.calls) == (True, ())


def test_a_closing_count_and_done_stand_in_for_a_finish_reason():
    count = {"choices": [], "usage": {"completion_tokens": 1}}
    assert not parse([chunk(content="Whole."), count, b"data: [DONE]\n\n"])[0].truncated


def test_a_ping_is_progress_only_inside_a_thinking_block():
    parser = PARSERS["anthropic"](TagFilter(Screen()))

    def ping_counts(after):
        parser.feed(encode(after))
        before = parser.progress
        parser.feed(encode({"type": "ping"}))
        return parser.progress > before

    assert not ping_counts({"type": "message_start"})
    assert ping_counts({"type": "content_block_start", "content_block": {"type": "thinking"}})
    assert not ping_counts({"type": "content_block_stop"})


@pytest.mark.parametrize(
    ("api", "usage"),
    [
        ("openai-chat", {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 8}}),
        ("openai-chat", {"prompt_tokens": 10, "prompt_cache_hit_tokens": 8}),
        ("openai-responses", {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 8}}),
        ("anthropic", {"input_tokens": 2, "cache_read_input_tokens": 8}),
    ],
)
def test_cached_tokens_are_a_part_of_the_input(api, usage):
    body = FORMATS[api][0](RICH) | {"usage": usage}
    assert parse([json.dumps(body).encode()], api)[0].usage == TokenCounts(10, 0, 8)


SOURCE = {"url": "https://example.org/a_(b)", "title": "Tides](x)\n*now*"}
SAID = {"type": "output_text", "text": "At six [1].", "annotations": [SOURCE]}


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (
            "openai-chat",
            [chunk("stop", content="At six [1].", annotations=[{"url_citation": SOURCE}] * 2)],
        ),
        (
            "openai-chat",
            [
                chunk(content="At six [1].") | {"citations": [SOURCE["url"], "javascript:x"]},
                chunk("stop") | {"search_results": [SOURCE]},
            ],
        ),
        (
            "openai-responses",
            [
                {
                    "type": "response.output_item.done",
                    "item": {"type": "message", "content": [SAID]},
                },
                {"type": "response.completed"},
            ],
        ),
        (
            "anthropic",
            [
                {"type": "content_block_delta", "delta": delta}
                for delta in (
                    {"type": "citations_delta", "citation": SOURCE},
                    {"type": "text_delta", "text": "At six [1]."},
                )
            ]
            + [{"type": "message_stop"}],
        ),
    ],
)
def test_the_sources_of_citations_follow_the_text_as_links(api, events):
    link = r"[Tides\](x) \*now\*](https://example.org/a_%28b%29)"
    assert parse(events, api)[0].message.text == f"At six [1].\n\nSources:\n1. {link}"
