import asyncio
import io
import json
import random

import aiohttp
import pytest
from PIL import Image

from lastword.local.stack import running
from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_platforms.web import feed
from lastword_platforms.web.entries import answer_entry
from lastword_platforms.web.receive import _Site
from lastword_producer.http.api import Api
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.turn import turn_id
from lastword_shared.runtime.registry import Registry
from lastword_shared.store import Store
from lastword_shared.store.hosted import chats
from lastword_shared.store.hosted.chats import Changes
from lastword_shared.store.people.accounts import Accounts
from lastword_shared.text.body import Body, Span
from tests.support.feeds import entry_of
from tests.support.models import Gate, Say
from tests.support.operations import put_account
from tests.support.web import Visitor, call

ANN = Address("web", "ann")
STORY = " ".join(f"word{number}" for number in range(40))
TOOLS = {"tools": "examples/tools.py"}


async def test_questions_and_answers_stand_in_order_and_a_repeat_is_asked_once(serving, model):
    model.script(lambda request: f"You said {request.question}.")
    async with serving() as port:
        ann = await Visitor.of(port, sender={"id": 7, "name": "Ann Lee"})
        await asyncio.gather(ann.say("one", key="a"), ann.say("one", key="a"))
        await ann.settled()
        await ann.say("changed", key="a")
        await ann.say("two")
        assert await ann.settled() == ["one", "You said one.", "two", "You said two."]
    assert [entry.get("is_asked") for entry in ann.entries] == [True, None, True, None]
    assert len(model.requests) == 2
    assert "Ann Lee" in json.dumps(model.requests[0].messages)


async def test_another_replica_takes_over_in_mid_answer_and_no_word_shows_twice(serving, model):
    model.script(Say(STORY, gate=(gate := Gate(after=20))))
    async with serving("agent", "delivery"):
        async with serving("ingress") as port:
            ann = await Visitor.of(port)
            await ann.say("Tell me")
            await ann.read_until(lambda: "word15" in ann.texts[-1])
        async with serving("ingress") as port:
            ann.site = f"http://127.0.0.1:{port}/chat/web/"
            reloaded = Visitor(f"{ann.site}#{ann.token}")
            assert "word15" in (await reloaded.read_until())[1]
            gate.open()
            assert await ann.settled() == await reloaded.settled() == ["Tell me", STORY]


async def test_a_growing_answer_is_not_sent_again(serving, model):
    story = "word " * 1000
    model.script(Say(f"{story}middle {story[:100]}end", gate=(gate := Gate(after=1002))))
    async with serving() as port:
        ann = await Visitor.of(port)
        await ann.say("Tell me")
        async with ann.feed() as read_until:
            await read_until(lambda: "middle" in ann.texts[-1])
            before = ann.bytes_read
            gate.open()
            await read_until(lambda: not ann.is_answering)
    assert ann.texts[-1].endswith("word end")
    assert ann.bytes_read - before < len(story)


async def test_a_change_wakes_an_idle_feed(serving, store, monkeypatch):
    monkeypatch.setattr("lastword_platforms.web.feed.IDLE_SECONDS", 3600)
    async with serving("ingress") as port:
        ann = await Visitor.of(port)
        async with ann.feed() as read_until:
            await read_until(lambda: True)
            await store.hosted.add(ANN, "k", answer_entry(Body("News")))
            assert await read_until(lambda: ann.texts == ["News"])
            await store.hosted.remove(ANN, "k")
            assert await read_until(lambda: ann.texts == [])


async def test_stop_ends_the_answer_and_leaves_no_message_of_its_own(serving, model):
    model.script(Say(STORY, gate=Gate(after=20)))
    async with serving() as port:
        ann = await Visitor.of(port)
        await ann.say("Tell me")
        await ann.read_until(lambda: "word15" in ann.texts[-1])
        assert (await ann.call("POST", "stop", json={"id": "s"})).ok
        _, answer = await ann.settled()
    assert "word15" in answer
    assert "word39" not in answer


async def test_a_stop_that_comes_too_late_is_answered_only_if_it_was_typed(serving):
    async with serving("ingress", "delivery") as port:
        ann = await Visitor.of(port)
        assert (await ann.call("POST", "stop", json={"id": "s"})).ok
        await ann.say("/stop")
        assert await ann.settled() == ["/stop", "There is nothing to stop."]


async def test_files_go_both_ways_and_are_served_only_to_be_saved(serving, model):
    call = ("write_note", {"title": "<b>", "text": "<script>alert(1)</script>"})
    model.script(Say(calls=[call]), "Here it is.")
    noise = Image.frombytes("L", (1000, 1000), random.Random(0).randbytes(1_000_000))
    noise.save(png := io.BytesIO(), "PNG")
    picture = File("shot.png", png.getvalue(), "image/png")
    async with serving(agent=TOOLS) as port:
        ann, bob = await Visitor.of(port), await Visitor.of(port, "web:bob")
        await ann.say("Note this", [picture], key="k")
        await ann.settled()
        paths = [f"files/{entry['id']}" for entry in ann.entries if "file" in entry]
        sent, note = [await ann.call("GET", path) for path in paths]
        assert (await bob.call("GET", paths[1])).status == 404
    turns = [entry.get("turn") for entry in ann.entries]
    assert turns[:2] == [None, None] and set(turns[2:]) == {turn_id(str(ANN), "q_k")}
    assert "data:image/png" in json.dumps(model.requests[0].messages)
    assert sent.data == picture.data
    assert b"<script>" in note.data
    assert note.content_type == "application/octet-stream"
    assert note.headers["Content-Disposition"] == "attachment"
    assert "sandbox" in note.headers["Content-Security-Policy"]


async def test_only_the_asker_can_press_and_the_buttons_then_go(serving, model):
    model.script(
        Say(calls=[("days_between", {"start": "2026-01-01", "end": "2026-01-03"})]), "Two."
    )
    async with serving(agent=TOOLS | {"approve": "days_between"}) as port:
        ann = await Visitor.of(port)
        await ann.say("How long?")
        await ann.read_until(lambda: ann.entries[-1].get("buttons"))
        press = {"value": ann.entries[-1]["buttons"][0]["value"]}
        for other in [
            await Visitor.of(port, sender={"id": "bob"}),
            await Visitor.of(port, "web:elsewhere", sender={"id": "ann"}),
        ]:
            assert json.loads((await other.call("POST", "presses", json=press)).data)["notice"]
        assert json.loads((await ann.call("POST", "presses", json=press)).data) == {"notice": ""}
        await ann.read_until(
            lambda: ann.texts[-1] == "Two." and not any(e.get("buttons") for e in ann.entries)
        )


async def test_bad_posts_are_refused_with_their_cause_and_leave_nothing(serving):
    file = {"name": "a.txt", "data": "YQ=="}
    limits = {"question_chars": 50, "file_bytes": 30, "files_per_turn": 2, "request_bytes": 300_000}
    async with serving("ingress", limits=limits) as port:
        ann = await Visitor.of(port)
        for path, body, status, cause in [
            ("messages", {"id": "a", "text": " "}, 400, "empty"),
            ("messages", {"id": "a:b", "text": "x"}, 400, "id:"),
            ("messages", {"id": "a", "text": "x", "chat": "web:bob"}, 400, "chat:"),
            ("messages", {"id": "a", "text": "\ud800"}, 400, "JSON"),
            ("messages", {"id": "a", "files": [file | {"data": "?"}]}, 400, "base64"),
            ("messages", {"id": "a", "text": "x" * 51}, 413, "50 characters"),
            ("messages", {"id": "a", "files": [file] * 3}, 413, "2 files"),
            ("messages", {"id": "a", "files": [file | {"data": "YWFh" * 11}]}, 413, "30 bytes"),
            ("messages", {"id": "a", "text": "x" * 300_000}, 413, "300,000 bytes"),
            ("messages", {"id": "a", "text": "," * 200_000}, 413, "commas"),
            ("presses", {"value": "x" * 53}, 400, "52"),
            ("stop", {"id": "x" * 2000}, 413, "1,000 bytes"),
        ]:
            response = await ann.call("POST", path, json=body)
            assert (response.status, cause in response.data.decode()) == (status, True), cause
        await ann.read_until()
    assert (ann.entries, ann.is_answering) == ([], False)


def test_spans_count_as_javascript_does_and_only_safe_links_remain():
    links = ["https://a.example", "MAILTO:a@b.example", "javascript:alert(1)", "tg://x", "data:,"]
    body = Body("😀 link", tuple(Span("text_link", 2, 6, link) for link in links), "spans")
    spans = json.loads(answer_entry(body))["blocks"][0]["spans"]
    assert [(span["start"], span["end"], span["detail"]) for span in spans] == [
        (3, 7, link) for link in links[:2]
    ]


def test_an_entry_has_each_block_s_fields_but_for_defaults():
    markdown = "## Title\n\n> - [x] Done\n\n```py\nx = 1\n```\n\n| a |\n|--:|\n| 😀 **b** |"
    bold = {"style": "bold", "start": 3, "end": 4, "detail": ""}
    rows = [[{"text": "a", "spans": []}], [{"text": "😀 b", "spans": [bold]}]]
    assert json.loads(entry_of(markdown))["blocks"] == [
        {"kind": "heading", "text": "Title", "level": 2},
        {"kind": "item", "text": "Done", "level": 1, "marker": "☑", "quoted": True},
        {"kind": "code", "text": "x = 1", "language": "py"},
        {"kind": "table", "rows": rows, "align": ["right"]},
    ]


async def test_a_chat_keeps_its_latest_entries_and_is_read_in_pages(store, monkeypatch):
    monkeypatch.setattr(chats, "MOST_ENTRIES", 4)
    for number in range(6):
        await store.hosted.add(ANN, str(number), "x" * 100_000, b"file")
    first = await store.hosted.read(ANN, Changes())
    rest = await store.hosted.read(ANN, first)
    assert (first.has_more, rest.has_more, rest.kept) == (True, False, None)
    assert [entry.id for entry in (*first.entries, *rest.entries)] == first.kept == [*"2345"]
    assert [await store.hosted.load_file(ANN, entry) for entry in "12"] == [None, b"file"]


@pytest.mark.parametrize("size", [0, 8])
async def test_old_files_make_room_for_new_ones(make_settings, size):
    store = Store(make_settings(limits={"file_bytes": 10, "files_per_turn": 2}))
    for entry, data in zip("abc", [b"a" * 10, b"b" * 10, b"c" * size], strict=True):
        await store.hosted.add(ANN, entry, "{}", data)
    kept = [await store.hosted.load_file(ANN, entry) for entry in "abc"]
    await store.close()
    assert kept == [None if size else b"a" * 10, b"b" * 10, b"c" * size]


async def test_one_chat_cannot_take_every_feed(serving, monkeypatch):
    monkeypatch.setattr("lastword_platforms.web.feed.MOST_FEEDS_OF_A_CHAT", 1)
    async with serving("ingress") as port:
        ann, bob = await Visitor.of(port), await Visitor.of(port, "web:bob")
        async with ann.feed():
            assert (await ann.call("GET", "feed")).status == 429
            assert await bob.read_until() == []


async def test_a_denied_person_neither_writes_nor_reads_in_a_shared_chat(serving, store):
    async with serving() as port:
        ann, eve = [await Visitor.of(port, "web:team", sender={"id": who}) for who in "ae"]
        async with eve.feed() as read_until:
            await read_until(lambda: True)
            await store.access.set_rule("web", "e", "deny")
            assert (await eve.say("Spam", [File("a.txt", b"spam", "text/plain")])).status == 403
            await ann.say("Hello", [File("b.txt", b"ours", "text/plain")], key="k")
            assert not await read_until(lambda: eve.entries)
        assert await ann.settled() == ["Hello", "ok"]
        assert [entry["file"]["name"] for entry in ann.entries if "file" in entry] == ["b.txt"]
        assert [(await eve.call("GET", path)).status for path in ("feed", "files/q_k_0")] == [
            403
        ] * 2
        await store.access.set_rule("web", "e", None)
        assert await eve.settled() == ["Hello", "ok"]


async def test_a_stranger_is_told_their_id_and_listed_and_reads_nothing(serving, store):
    async with serving("ingress", web={"enabled": True, "allowed_users": "ann"}) as port:
        eve = await Visitor.of(port, "web:ann", sender={"id": "eve"})
        response = await eve.call("GET", "feed")
    assert (response.status, b"your id is eve" in response.data) == (403, True)
    assert [stranger.id for stranger, _ in await store.access.refused("web")] == ["eve"]


@pytest.mark.parametrize("stage", [(_Site, "close"), (Api, "drain")], ids=["source", "uploads"])
async def test_an_ingress_that_stops_tells_its_callers_to_try_again(serving, monkeypatch, stage):
    """It still listens while these end, and a platform may not repeat a post after a 404."""
    statuses = []

    async def ask(_):
        for method, path in (("GET", "chat/web/"), ("POST", "webhooks/web"), ("GET", "chat/no/")):
            statuses.append((await call(method, f"http://127.0.0.1:{port}/{path}")).status)

    monkeypatch.setattr(*stage, ask)
    async with serving("ingress") as port:
        pass
    assert statuses == [503, 503, 404]


async def test_a_page_that_leaves_before_its_feed_begins_is_no_error(serving, monkeypatch, caplog):
    start_stream = feed.start_stream

    async def after_a_hang_up(request, response):
        request.transport.abort()
        await start_stream(request, response)

    monkeypatch.setattr(feed, "start_stream", after_a_hang_up)
    async with serving("ingress") as port:
        with pytest.raises(aiohttp.ClientError):
            await (await Visitor.of(port)).read_until()
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


async def test_an_ingress_that_starts_does_not_deny_an_added_account(make_settings, store):
    """It opens them one by one, after it counts as started."""
    settings = make_settings(secret_key="a key that is long enough to seal accounts")
    registry = Registry(store, settings, CATALOG)
    for number in range(40):
        await put_account(registry, f"shop{number}", {"platform": "web", "enabled": True})
    async with running(settings, ["ingress"]) as service:
        pages = (f"http://127.0.0.1:{service.port}/chat/{name}/" for name in registry.accounts)
        responses = await asyncio.gather(*(call("GET", page) for page in pages))
    assert len(responses) >= 40 and {each.status for each in responses} <= {200, 503}


@pytest.mark.parametrize(("added", "status"), [("shop", 200), (None, 404)])
async def test_an_ingress_denies_no_account_until_it_has_read_them(
    make_settings, store, monkeypatch, added, status
):
    async def outage(_):
        raise Unavailable("Redis is unavailable")

    async def answers(status):
        page = await call("GET", f"http://127.0.0.1:{service.port}/chat/shop/")
        return page.status == status

    settings = make_settings(secret_key="a key that is long enough to seal accounts")
    if added:
        account = {"platform": "web", "enabled": True}
        await put_account(Registry(store, settings, CATALOG), added, account)
    revision = Accounts.revision
    monkeypatch.setattr(Accounts, "revision", outage)
    async with running(settings, ["ingress"]) as service:
        assert await answers(503)
        monkeypatch.setattr(Accounts, "revision", revision)
        await until(lambda: answers(status))
