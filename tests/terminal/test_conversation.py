import pytest

from lastword.local import stack
from lastword.terminal import background, conversation, safe
from lastword.terminal.conversation import holding
from lastword.terminal.launch import for_chat, launch
from lastword_shared.errors import InvalidInput, LastwordError
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.settings.providers import ProviderSettings
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from tests.support.models import ModelServer, Say

CHAT = Address("terminal", "work")


@pytest.fixture
def settings(make_settings):
    return for_chat(make_settings(), CHAT)


async def test_a_second_terminal_on_the_same_name_is_refused(store, monkeypatch):
    monkeypatch.setattr(conversation, "LEASE_SECONDS", 0.1)
    async with holding(store, CHAT):
        with pytest.raises(LastwordError, match="work is open in another terminal"):
            async with holding(store, CHAT):
                pass
    assert await store.chats.take(CHAT)


async def test_an_answer_that_was_read_and_never_acked_is_shown_by_the_next_terminal(store):
    turn_id = await store.intake.notify(CHAT, Notice.verbatim("Kept."))
    async with holding(store, CHAT) as first:
        await anext(first.news())
    async with holding(store, CHAT) as second:
        turn = await anext(second.news())
        assert turn.transcript.final.text == "Kept."
        await second.ack(turn)
    assert (await store.turns.get(turn_id)).state == "delivered"


async def test_a_terminals_agent_leaves_a_bots_questions_alone(store, settings):
    theirs = await store.intake.accept(Address("telegram", "1"), PlainQuestion("for the bot"))
    own_settings = for_chat(settings, CHAT)
    own = Store(own_settings)
    async with stack.running(own_settings, ["agent"], http=False), holding(own, CHAT) as chat:
        await own.intake.accept(CHAT, PlainQuestion("mine"))
        async for turn in chat.news():
            if turn.transcript.final:
                break
    await own.close()
    assert (await store.turns.get(theirs)).state == "queued"


@pytest.mark.parametrize("name", ["", "two words", "a'b", "x" * 41])
def test_a_bad_chat_name_is_refused(name):
    with pytest.raises(InvalidInput, match="--chat"):
        launch(name, speak=False)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../up.txt", "up.txt"),
        ("C:\\a\\b c.png", "b_c.png"),
        (".bashrc", "bashrc"),
        ("..", "file"),
        ("-rf\x1b[2J\n.txt", "rf.txt"),
        ("字" * 200 + ".txt", "字" * 65 + ".txt"),
    ],
)
def test_a_file_is_saved_in_the_folder_under_a_plain_name(tmp_path, name, saved):
    assert safe.save(File(name, b"data"), tmp_path) == tmp_path / saved


def test_a_file_never_replaces_another_or_follows_a_link(tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    (tmp_path / "a-2.txt").symlink_to(tmp_path / "elsewhere")
    assert safe.save(File("a.txt", b"new"), tmp_path).name == "a-3.txt"
    assert (tmp_path / "a.txt").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


async def test_leaving_an_unnamed_chat_stops_its_turns_and_lets_all_expire(store, settings):
    async with ModelServer(Say("The first words", breaks="stall")) as model:
        settings = settings.model_copy(update={"providers": (ProviderSettings(**model.entry()),)})
        async with holding(store, CHAT, named=False) as chat:
            turns = [await store.intake.accept(CHAT, PlainQuestion(text)) for text in "abc"]

            async def first_words():
                async for turn in chat.news():
                    if turn.transcript.open.text:
                        return

            await background.first_of(background.run_roles(settings), first_words())
    records = [await store.turns.get(turn) for turn in turns]
    assert {(each.state, each.final.status) for each in records} == {("dead", "stopped")}
    assert records[0].final.text.startswith("The")
    keys = await store.link.command("KEYS", f"*{settings.prefix}:*")
    assert [key for key in keys if await store.link.command("TTL", key) == -1] == []
