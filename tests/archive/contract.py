"""What the archive does on any database. Its user supplies the fixture `archive_url`."""

import asyncio
import json
import time
from contextlib import aclosing
from dataclasses import fields, replace
from itertools import count

import pytest
from sqlalchemy import inspect, select, text

from lastword.settings import CATALOG
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import Caller, UnknownAccount
from lastword_shared.archive import search, tables
from lastword_shared.archive.database import ArchiveAway, Database
from lastword_shared.archive.erasing import erase, expire
from lastword_shared.archive.rows import AuditRow, Batch, Mention, TurnRow, digest_of
from lastword_shared.archive.writing import UNSTORABLE, write
from lastword_shared.model.address import Address, room_of
from lastword_shared.model.journal import ARCHIVE, Entry
from lastword_shared.model.request import ERASED
from lastword_shared.platform.inbound import Quote
from lastword_shared.store import Store
from lastword_workers.journal import archive as sink
from tests.erasure.conftest import GROUP, NOOR, SECRET, Clinic, her_file, her_words
from tests.support.models import Say
from tests.support.pipeline import CHAT

DAY = 86_400_000
HERS = Address("telegram", "9")


class Archive:
    """Writes rows as the sink does, and reads them as an operator does."""

    def __init__(self, settings):
        self.database, self.store = Database(settings.archive), Store(settings)
        self._times = count(round(time.time() * 1000) - DAY)

    async def aclose(self):
        await self.database.close()
        await self.store.close()

    def row(self, kind, chat="shop:1", person="", **more):
        at, account = next(self._times), chat.partition(":")[0]
        usual = {"id": f"r{at}", "at": at, "account": account, "room": room_of(chat), "chat": chat}
        if person:
            usual |= {"person_account": account, "person": person, "is_direct": False}
        return kind(**usual | more)

    def turn(self, question="", *place, **more):
        return self.row(TurnRow, *place, question=question, **more)

    def decision(self, *place, **more):
        shown = {"type": "prompt.decided", "tool": "pay", "choice": "approve", "text": "May I?"}
        return self.row(AuditRow, *place, **shown | more)

    def erasure(self, kind, chat="", **facts):
        return Entry("", "", f"{kind}.erased", next(self._times) / 1000, "shop", chat, "", facts)

    async def write(self, *rows):
        def of(kind):
            return [row for row in rows if isinstance(row, kind)]

        await write(self.database, Batch(of(TurnRow), of(AuditRow), set(of(Mention))))

    async def run(self, operation, accounts=None, **given):
        caller = Caller("reader", accounts=accounts and frozenset(accounts))
        return await OPERATIONS[operation].run(Context.of(self.store, CATALOG, caller), **given)

    async def questions(self, operation, **given):
        return [turn["question"] for turn in (await self.run(operation, **given))["turns"]]

    async def found(self, words, **given):
        return await self.questions("search", words=words, **given)

    async def audit(self, **given):
        return (await self.run("list_audit", **given))["entries"]

    async def everything(self):
        async with self.database.reading() as connection:
            every = (tables.turns, tables.audit, tables.words)
            return repr([(await connection.execute(select(table))).all() for table in every])


@pytest.fixture
async def archive(make_settings, archive_url):
    async with aclosing(Archive(make_settings(archive={"url": archive_url}))) as archive:
        yield archive


class Desk(Clinic):
    """The roles at work with an archive, for people in a group and in chats of their own."""

    def __init__(self, system, folder, url):
        super().__init__(system, folder)
        self._url = url

    async def open(self, *replies, url=None, roles=("agent", "delivery", "watchdog")):
        self.model.script(*replies)
        agent = {"tools": str(self.folder / "tools.py"), "approve": "pay"}
        http = {"port": 0, "api_token": "hush-hush-token"}
        archive = {"url": url or self._url}
        return await self.system.start(*roles, agent=agent, archive=archive, http=http)

    async def archived(self):
        await self.at_rest()
        assert await self.store.journal.wait_for(ARCHIVE, 20)


@pytest.fixture
def desk(pipeline, tmp_path, archive_url, monkeypatch):
    monkeypatch.setattr(sink, "BATCH_SECONDS", 0.02)
    return Desk(pipeline, tmp_path, archive_url)


class Schema:
    async def test_it_makes_itself_once_when_several_connect_together(self, archive):
        others = [Database(archive.database.settings) for _ in range(4)]
        rows = [archive.turn("Hello") for _ in others]
        await asyncio.gather(*map(write, others, (Batch([row]) for row in rows)))
        await asyncio.gather(*(other.close() for other in others))
        assert await archive.found("hello") == ["Hello"] * 4

    async def test_the_migrations_make_the_columns_of_the_rows(self, archive):
        async with archive.database.reading() as connection:
            for table, kind in ((tables.turns, TurnRow), (tables.audit, AuditRow)):
                made = await connection.run_sync(lambda c, t=table: inspect(c).get_columns(t.name))
                names = {"seq", *(each.name for each in fields(kind))}
                assert {column["name"] for column in made} == set(table.c.keys()) == names

    async def test_a_newer_one_is_refused_also_by_a_process_that_was_at_work(self, archive):
        async with archive.database.writing() as connection:
            await connection.execute(text("UPDATE lastword_version SET version_num = '99'"))
        for use in (archive.write(archive.turn()), archive.audit()):
            with pytest.raises(ArchiveAway, match="schema 99, of a newer lastword"):
                await use


class Reading:
    async def test_a_repeat_doubles_nothing_and_a_key_that_is_used_again_is_a_turn(self, archive):
        rows = archive.turn("first", id="a"), archive.decision()
        await archive.write(*rows, *rows)
        await archive.write(*rows, archive.turn("second", id="a"))
        assert await archive.questions("export", chat="shop:1") == ["first", "second"]
        assert (len(await archive.audit()), await archive.found("first")) == (1, ["first"])

    async def test_export_gives_all_of_a_chat_with_its_threads(self, archive):
        mine = [archive.turn(str(n), "shop:1:t" if n % 2 else "shop:1") for n in range(1100)]
        await archive.write(*mine, archive.turn("other", "shop:10"))
        assert await archive.questions("export", chat="shop:1") == [r.question for r in mine]
        assert await archive.questions("export", chat="shop:1:t", limit=2) == ["1", "3"]

    async def test_export_of_a_person_has_their_chats_whole_and_their_turns_in_groups(
        self, archive
    ):
        await archive.write(
            archive.turn("direct", "shop:D1", "ann", is_direct=True),
            archive.turn("to her", "shop:D1"),
            archive.turn("in a group", "shop:G", "ann"),
            archive.turn("another's", "shop:G", "bob"),
            archive.turn("a namesake's", "bank:G", "ann"),
        )
        found = await archive.questions("export", chat="shop", person="ann")
        assert found == ["direct", "to her", "in a group"]

    @pytest.mark.parametrize(
        ("operation", "given"),
        [("export", {"chat": "shop:1"}), ("search", {"words": "hi"}), ("list_audit", {})],
    )
    async def test_pages_give_each_row_once_though_all_have_one_time(
        self, archive, operation, given, monkeypatch
    ):
        monkeypatch.setattr(search, "BLOCK_TURNS", 2)
        rows = [row for _ in range(7) for row in (archive.turn("hi"), archive.decision())]
        await archive.write(*(replace(row, at=rows[0].at) for row in rows))
        seen, page = [], {"next": None}
        for _ in range(3):
            page = await archive.run(operation, **given, limit=3, after=page["next"])
            seen += [row.get("id") or row["turn"] for row in page.get("turns") or page["entries"]]
        assert (len(set(seen)), len(seen), page["next"]) == (7, 7, None)

    async def test_the_audit_filters_by_time_person_tool_and_place(self, archive):
        noon = 1_780_000_000_000 // DAY * DAY + DAY // 2  # It is on 2026-05-28, in UTC.
        boss = {"decider_account": "shop", "decider": "boss"}
        await archive.write(
            archive.decision("shop:1", "ann", id="a", at=noon, **boss),
            archive.decision("bank:2", "bob", id="b", at=noon + DAY, tool="refund"),
        )
        for given, expected in [
            ({}, "ba"),
            ({"to": "2026-05-28"}, "a"),
            ({"from_": "2026-05-29"}, "b"),
            ({"from_": "2026-05-28T14:00+02:00", "to": "2026-05-28T12:00Z"}, "a"),
            ({"to": "2026-05-28T13:59:59+02:00"}, ""),
            ({"person": "boss"}, "a"),
            ({"person": "shop:ann"}, "a"),
            ({"person": "bank:ann"}, ""),
            ({"person": "\0"}, ""),
            ({"tool": "Refund"}, "b"),
            ({"type": "tool.called"}, ""),
            ({"chat": "bank:2"}, "b"),
            ({"account": "shop"}, "a"),
        ]:
            assert "".join(each["id"] for each in await archive.audit(**given)) == expected, given

    async def test_a_search_takes_any_text(self, archive):
        texts = [
            "What's my e-mail?",
            "Café in KÖLN",
            "東京タワーに行きたい",
            "Привет 👍",
            "and or not",
        ]
        many = " ".join(f"w{n}" for n in range(140_000))
        await archive.write(*map(archive.turn, texts), archive.turn("many", answer=many))
        for words, expected in [
            *((each, texts[:1]) for each in ("e-mail", "what's", "what’s", '"my e-mail', "MAIL*")),
            *((each, texts[1:2]) for each in ("cafe koln", "CAFÉ", "Cafe\u0301", "ｃａｆｅ")),
            *((each, texts[2:3]) for each in ("東京", "タワー", "京", "行きたい")),
            *((each, texts[3:4]) for each in ("привет", "👍")),
            ("NOT (and OR", texts[4:]),
            ("w139999 many", ["many"]),
            *((each, []) for each in ("caf", "cafe mail", "京都", "", '"', "'; --", "\0", "\\")),
        ]:
            assert await archive.found(words) == expected, words
        (turn,) = (await archive.run("search", words="w70000"))["turns"]
        assert " w70000 " in turn["answer"] and len(turn["answer"]) < 310

    async def test_a_token_for_one_account_finds_nothing_of_another(self, archive):
        for chat in ("shop:1", "shop-2:1"):
            await archive.write(archive.turn(f"in {chat}", chat), archive.decision(chat, "ann"))
        await archive.write(archive.row(AuditRow, "", type="operation.run"))
        narrow = {"accounts": ["shop"]}
        assert await archive.found("in", **narrow) == ["in shop:1"]
        assert await archive.found("in", chat="shop-2:1") == ["in shop-2:1"]
        assert [each["chat"] for each in await archive.audit(**narrow)] == ["shop:1"]
        for operation, given in [
            ("export", {"chat": "shop-2:1"}),
            ("export", {"chat": "shop-2", "person": "ann"}),
            ("search", {"words": "in", "account": "shop-2"}),
            ("list_audit", {"chat": "shop-2:1"}),
        ]:
            with pytest.raises(UnknownAccount):
                await archive.run(operation, **narrow, **given)

    async def test_each_kind_of_row_has_its_own_retention(
        self, archive, make_settings, archive_url
    ):
        days = {"transcript_days": 2, "tool_days": 4, "decision_days": 6, "action_days": 8}
        settings = make_settings(archive={"url": archive_url, **days})
        types = ("tool.called", "prompt.decided", "operation.run", "chat.paused")
        for age in (1, 3, 5, 7, 9):
            at = round(time.time() * 1000) - age * DAY
            rows = (archive.row(AuditRow, type=kind, at=at) for kind in types)
            await archive.write(archive.turn(f"hi old{age}", at=at), *rows)
        async with aclosing(Database(settings.archive)) as database:
            await expire(database, 60)
        assert [len(await archive.audit(type=kind)) for kind in types] == [2, 3, 4, 4]
        assert await archive.found("hi") == ["hi old1"]
        assert "old3" not in await archive.everything()

    @pytest.mark.parametrize(
        ("person", "chat"), [("ann@example.com", "Ann@Example.com:order-7"), ("29:a", "29=3Aa")]
    )
    async def test_a_chat_that_spells_a_persons_id_otherwise_is_theirs(self, archive, person, chat):
        await archive.write(
            archive.turn("a mail to her", f"shop:{chat}"),
            archive.turn("a mail to another", "shop:ann@example.com.au"),
            archive.turn("a mail to a namesake", f"bank:{chat}"),
        )
        assert await archive.questions("export", chat="shop", person=person) == ["a mail to her"]
        await erase(archive.database, archive.erasure("person", person=person))
        assert await archive.found("mail") == ["a mail to a namesake", "a mail to another"]

    async def test_no_checksum_of_a_person_outlasts_their_mark(self, archive):
        at, ann = round(time.time() * 1000) - 40 * DAY, digest_of("shop", "ann")
        await archive.write(
            archive.turn("quoting", id="before", at=at - 1),
            Mention("before", ann, at - 1),
            Mention("before", digest_of("shop", "bob"), at - 1),
            Mention("afterwards", ann, at + 1),
        )
        await erase(
            archive.database, replace(archive.erasure("person", person="ann"), at=at / 1000)
        )
        await expire(archive.database, 60)
        async with archive.database.reading() as connection:
            assert not (await connection.execute(select(tables.erasures))).all()
            kept = {
                (row.turn, row.digest) for row in await connection.execute(select(tables.mentions))
            }
        assert kept == {("before", digest_of("shop", "bob")), ("afterwards", ann)}


async def erase_around(archive, entry, rows, is_late):
    """The rows come before the erasure or after it, and then both come again."""
    later = archive.turn("afterwards", "shop:D1", "ann", is_direct=True)
    if not is_late:
        await archive.write(*rows, later)
    await erase(archive.database, entry)
    first = await archive.everything()
    await archive.write(*rows, later)
    assert is_late or await archive.everything() == first
    await erase(archive.database, entry)
    assert await archive.found("afterwards") == ["afterwards"]
    assert SECRET not in await archive.everything()


@pytest.mark.parametrize("is_late", [False, True])
class Erasing:
    async def test_a_person(self, archive, is_late):
        ann = {"decider_account": "shop", "decider": "ann", "decider_name": SECRET}
        boss = {"decider_account": "staff", "decider": "boss", "is_relayed": True}
        quoting = archive.turn("kept asking", "shop:G", "bob", answer=SECRET)
        rows = [
            archive.turn(SECRET, "shop:D1", "ann", is_direct=True),
            archive.turn(SECRET, "shop:D1:thread"),
            archive.turn(SECRET, "shop:ann"),
            archive.turn(SECRET, "shop:G", "ann"),
            archive.turn(SECRET, "staff:1", person_account="shop", person="ann"),
            archive.turn("kept other", "shop:G", "bob"),
            archive.turn("kept namesake", "bank:ann", "ann", is_direct=True),
            quoting,
            Mention(quoting.id, digest_of("shop", "ann"), quoting.at),
            archive.decision("shop:D1", "ann", detail=SECRET, **boss),
            archive.decision("shop:G", "ann", detail=SECRET, **ann),
            archive.decision("shop:G", "bob", detail=SECRET, turn=quoting.id),
            archive.decision("bank:1", "cy", detail="his", is_relayed=True, **ann),
        ]
        entry = archive.erasure("person", person="ann", chats="shop:D1")
        await erase_around(archive, entry, rows, is_late)
        assert len(await archive.found("kept")) == 3
        assert [
            (each["chat"], each["person"], each["by"], each["detail"], each["choice"])
            for each in reversed(await archive.audit())
        ] == [
            ("", "", "boss", "", "approve"),
            ("shop:G", "", "", "", "approve"),
            ("shop:G", "bob", "", "", "approve"),
            ("bank:1", "cy", "", "his", "approve"),
        ]

    async def test_a_chat_with_its_threads(self, archive, is_late):
        rows = [
            archive.turn(SECRET, "shop:D1", "ann"),
            archive.turn(SECRET, "shop:D1:thread", "bob"),
            archive.turn("kept", "shop:D10", "ann"),
            archive.decision("shop:D1:thread", "ann", detail=SECRET, decider_name=SECRET),
        ]
        await erase_around(archive, archive.erasure("chat", "shop:D1"), rows, is_late)
        assert await archive.found("kept") == ["kept"]
        (entry,) = await archive.audit(account="shop")
        assert (entry["chat"], entry["person"], entry["is_erased"]) == ("", "", True)

    async def test_an_account_whose_name_then_finds_nothing(self, archive, is_late):
        theirs = {"decider_account": "shop", "decider_name": SECRET, "is_relayed": True}
        rows = [
            archive.turn(SECRET, "shop:1", "ann"),
            archive.turn(SECRET, "staff:1", person_account="shop", person="ann"),
            archive.turn("kept", "shop-2:1", "ann"),
            archive.decision("shop:1", "ann", detail=SECRET),
            archive.decision("staff:1", **theirs),
        ]
        await erase_around(archive, archive.erasure("account"), rows, is_late)
        assert await archive.found("kept") == ["kept"]
        assert (len(await archive.audit()), await archive.audit(accounts=["shop"])) == (2, [])


class WithTheRoles:
    async def test_a_conversation_is_archived_with_its_decision_and_a_replay_adds_nothing(
        self, desk, archive
    ):
        await desk.open(Say(calls=[("pay", {"to": "Bob"})]), "Paid, by hush-hush-token.")
        await desk.ask("Pay Bob", "Noor", files=[her_file()])
        await desk.press(*await desk.prompts(chat=GROUP), by=NOOR.id, chat=GROUP)
        await desk.model_was_asked(2)
        await desk.archived()
        asked, resumed = (await archive.run("export", chat=str(GROUP)))["turns"]
        assert (asked["question"], asked["files"]) == ("Pay Bob", ["results.txt"])
        assert (asked["sender"], asked["sender_name"]) == (NOOR.id, NOOR.name)
        assert (resumed["question"], resumed["answer"]) == ("", "Paid, by ***.")
        assert (resumed["state"], resumed["status"]) == ("delivered", "done")
        assert resumed["output_tokens"] and resumed["at"] <= resumed["delivered_at"]
        (decided,) = await archive.audit(type="prompt.decided", person=NOOR.id, tool="pay")
        assert (decided["by"], decided["choice"], decided["means"]) == (NOOR.id, "approve", "press")
        assert json.loads(decided["detail"]) == {"to": "Bob"}
        assert [each["tool"] for each in await archive.audit(type="tool.called")] == ["pay"]

        before = await archive.everything()
        assert await desk.store.journal.rewind(ARCHIVE, 0)
        await desk.archived()
        assert await archive.everything() == before

    async def test_no_row_blocks_the_rest(self, desk, archive):
        await desk.open("unused")
        writers = [await desk.system.writer() for _ in range(3)]
        for writer, said in zip(writers, ("a\0b \ud83d", "too dear", "fine"), strict=True):
            writer.text(said)
        await desk.system.redis("HSET", "turn", writers[1].attempt.turn, "cached_tokens", 2**70)
        await asyncio.gather(*map(desk.system.finish, writers))
        await desk.archived()
        turns = (await archive.run("export", chat=str(CHAT)))["turns"]
        assert {turn["answer"] for turn in turns} == {"a\ufffdb \ufffd", UNSTORABLE, "fine"}

    async def test_forget_reaches_what_redis_has_dropped_and_no_replay_brings_it_back(
        self, desk, archive
    ):
        await desk.open(lambda request: f"You said {json.dumps(request.messages[-1])}")
        await desk.ask(f"I have {SECRET}", "Noor", files=[her_file()])
        (to_her,) = desk.system.telegram.chats[int(GROUP.chat)]
        await desk.ask("Is that serious?", reply_to=her_words())
        await desk.ask("Why so?", reply_to=Quote(text=SECRET, by_bot=True, id=str(to_her)))
        await desk.ask(f"Privately, {SECRET}", "Noor", chat=HERS, heard=None)
        await desk.system.say(f"Your {SECRET} results", HERS)
        await desk.archived()
        assert len(found := (await archive.run("search", words=SECRET))["turns"]) == 5
        await desk.shed()
        assert not any([await desk.store.turns.get(turn["turn"]) for turn in found])

        assert "archive" not in (await desk.forget())["summary"]
        for _ in range(2):
            kept = await archive.everything()
            assert not [each for each in (SECRET, NOOR.name, f"'{NOOR.id}'") if each in kept]
            await desk.store.journal.rewind(ARCHIVE, 0)
            await desk.archived()
        await desk.ask("I am back", "Noor")
        await desk.archived()
        turns = (await archive.run("export", chat=str(GROUP)))["turns"]
        assert [(turn["question"], turn["answer"] == ERASED) for turn in turns] == [
            ("Is that serious?", True),
            ("Why so?", True),
            ("I am back", False),
        ]
