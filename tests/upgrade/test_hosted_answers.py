"""A web chat's answers, which 7485822 stored as text and spans, become blocks."""

import json

import pytest

from lastword_shared.model.address import Address
from lastword_shared.store.hosted.chats import Changes
from lastword_shared.store.migrations import migrate
from lastword_shared.store.migrations.hosted_answers import with_blocks

WANDA = Address("web", "wanda")


def span(style, start, end, detail=""):
    return {"style": style, "start": start, "end": end, "detail": detail}


def test_code_quotations_formatting_and_buttons_are_kept():
    text = "😀 Bold\nline\n\nRun 😀:\n  x = 1\n\n  y\nSaid\n\nls\nsee docs"
    spans = [
        span("bold", 3, 17),
        span("pre", 22, 34, "python"),
        span("blockquote", 35, 43),
        span("pre", 41, 43),
        span("text_link", 48, 52, "https://a.example"),
    ]
    old = {"text": text, "spans": spans, "buttons": [{"label": "Approve", "value": "p:0"}]}
    new = with_blocks(json.dumps(old))
    assert json.loads(new) == {
        "is_status": False,
        "blocks": [
            {"kind": "paragraph", "text": "😀 Bold\nline", "spans": [span("bold", 3, 12)]},
            {"kind": "paragraph", "text": "Run 😀:", "spans": [span("bold", 0, 3)]},
            {"kind": "code", "text": "  x = 1\n\n  y", "language": "python"},
            {"kind": "paragraph", "text": "Said", "quoted": True},
            {"kind": "code", "text": "ls", "quoted": True},
            {
                "kind": "paragraph",
                "text": "see docs",
                "spans": [span("text_link", 4, 8, "https://a.example")],
            },
        ],
        "buttons": [{"label": "Approve", "value": "p:0", "kind": "choice"}],
        "links": [],
    }
    assert with_blocks(new) == new


def test_reasoning_stays_folded_in_one_piece():
    old = {"text": "Hm.\n\nSo.", "spans": [span("expandable_blockquote", 0, 8)], "buttons": []}
    assert json.loads(with_blocks(json.dumps(old)))["blocks"] == [
        {"kind": "paragraph", "text": "Hm.\n\nSo.", "quoted": True, "folded": True}
    ]


@pytest.mark.parametrize("stored", ['{"sender":null,"file":{}}', '{"text":"Hi"}', "[]", "{"])
def test_any_other_entry_stays_as_it_is(stored):
    assert with_blocks(stored) == stored


@pytest.mark.parametrize("name", ["7485822"])
async def test_a_recorded_answer_and_its_file_name_their_turn(upgraded, store, monkeypatch):
    monkeypatch.setattr("lastword_shared.store.migrations.RENEW_SECONDS", 0)
    link = store.shards.of_chat(WANDA)
    (turn,) = await link.command("ZRANGE", link.key("turns", str(WANDA)), 0, -1)
    for page in range(2):  # These have outlasted their turn.
        older = json.dumps({"text": "Long ago", "spans": [], "buttons": []})
        await store.hosted.add(WANDA, f"{'a' * 18}-{page}", older)
    await migrate(store)
    entries = (await store.hosted.read(WANDA, Changes())).entries
    assert [entry.turn for entry in entries] == ["", "", turn, turn, "a" * 18, "a" * 18]
    blocks = json.loads(entries[2].content)["blocks"]
    assert blocks == [{"kind": "paragraph", "text": "It is summed up."}]
    assert await link.command("PTTL", link.key("hosted", str(WANDA))) > 0
