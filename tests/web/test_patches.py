"""A feed's events are small, and still leave the page with exactly what is stored."""

import json

import orjson
import pytest

from lastword_platforms.web.patches import Encoder
from lastword_shared.store.hosted.chats import Changes, HostedEntry
from tests.support.feeds import connections, entry_of
from tests.support.web import Reader

WORDS = " ".join(f"word{number}" for number in range(200))


def answering(*entries, **more):
    return Changes(entries=entries, is_answering=True, **more)


def page(markdown, key="0123456789abcdef01-0"):
    return HostedEntry(key, 1, entry_of(markdown), "turn")


def sizes_of(versions):
    """The bytes of the event for each version after the first."""
    encoder, reader, sizes = Encoder(), Reader(), []
    for markdown in versions:
        event = orjson.dumps(encoder.encode(answering(entry := page(markdown))))
        reader.apply(json.loads(event))
        assert reader.entries[0]["blocks"] == json.loads(entry.content)["blocks"]
        sizes.append(len(event))
    return sizes[1:]


@pytest.mark.parametrize(
    ("start", "more"),
    [
        ("", "Some plain words. "),
        ("", "A **bold** word and `code`.\n\n"),
        ("", "Fun 😀 with *👩‍👩‍👧* 日本語 "),
        ("", "- An item\n"),
        ("```python\n", 'print("one line")\n'),
        ("| a | b |\n|---|---|\n", "| one | **two** |\n"),
    ],
    ids=["prose", "paragraphs", "emoji", "a list", "code", "a table"],
)
def test_an_event_does_not_grow_with_its_page(start, more):
    sizes = sizes_of(start + more * 80 + more[:cut] for cut in range(0, len(more) + 4, 4))
    assert max(sizes) < 300


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"😀 **{WORDS}", f"😀 **{WORDS}** and more"),
        (f"😀 [{WORDS}", f"😀 [{WORDS}](https://a.example)"),
        (f"{WORDS} 😀 {WORDS}", f"{WORDS} 😁 {WORDS}"),
        (f"{WORDS} and a slip", WORDS),
    ],
    ids=["bold closes", "a link closes", "in the middle", "withdrawn"],
)
def test_a_change_behind_the_end_does_not_send_the_text_again(before, after):
    assert sizes_of([before, after])[0] < 250


def test_only_the_latest_pages_of_an_open_turn_are_remembered():
    encoder = Encoder()
    encoder.encode(answering(HostedEntry("q_1", 1, json.dumps({"text": WORDS}))))
    assert encoder.size == 0
    encoder.encode(answering(*(page(WORDS, str(number)) for number in range(50))))
    assert 2 * len(WORDS) < encoder.size < 3 * len(WORDS)
    encoder.encode(answering(kept=["0", "49"]))
    assert len(WORDS) < encoder.size < 2 * len(WORDS)
    assert encoder.encode(answering()) == {}
    assert encoder.encode(Changes()) == {"is_answering": False}
    assert encoder.size == 0


async def test_whatever_happens_to_a_chat_the_page_has_what_is_stored(store):
    patches = 0
    for seed in range(5):
        reader = Reader()  # A page keeps its entries when it reconnects.
        for connection in await connections(store, seed):
            for step in connection:
                reader.apply(step["event"])
                assert reader.entries == step["stored"], seed
                patches += "patches" in step["event"]
    assert patches > 50
