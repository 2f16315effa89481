"""What a press of a suggested reply or a thumb does, and what it must never do."""

import pytest

from lastword_client import hooks, verify_event
from lastword_producer.ingress.pipeline import Pipeline
from lastword_producer.operations.whereabouts import receipts_of
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_shared.model.address import Address
from lastword_shared.model.offers import Offers, Rated, Suggested
from lastword_shared.platform.inbound import Quote
from lastword_shared.settings.voice import Voice
from lastword_workers.journal.hooks import sink
from tests.archive.conftest import archive, archive_url, desk
from tests.erasure.conftest import GROUP, NOOR
from tests.journal.conftest import reading
from tests.prompts.conftest import office
from tests.support.hooks import SECRET, Receiver
from tests.support.models import Say
from tests.support.pipeline import CHAT

__all__ = ["archive", "archive_url", "desk", "office", "reading"]

GONE, THANKS = "This button no longer works.", "Thank you for your feedback."


async def offered(office, chat=CHAT, **offers):
    """Sends a program's message with these offers, and returns its turn."""
    programs = Programs(office.store, office.system.settings())
    async with programs.turn(chat, SendOptions()) as turn:
        turn.text("Your parcel has left.")
        turn.add_offers(Offers(**offers))
    await programs.close()
    return turn.id


def press(office, offer, **who):
    return office.press(None, value=offer.value, **who)


async def questions(office):
    turns = await office.store.intake.open_turns(CHAT)
    records = [await office.store.turns.get(turn) for turn in turns]
    return [(each.request.sender, each.question) for each in records if each.is_an_answer]


async def test_a_suggestion_is_asked_once_as_the_question_of_whoever_pressed(office):
    turn = await offered(office, suggestions=("Where is it?", "/new"))
    for place, by in ((0, "Ann"), (0, "Ann"), (0, "Bob"), (1, "Ann")):
        assert await press(office, Suggested(turn, place), by=by) == ""
    expected = [("Ann", "Where is it?"), ("Bob", "Where is it?"), ("Ann", "/new")]
    assert await questions(office) == expected


async def test_a_suggested_yes_approves_nothing(office):
    (asked,) = await office.ask(Say(calls=[("pay", {"to": "Eve"})]), "Not paid.", "Yes to what?")
    await press(office, Suggested(await offered(office, suggestions=("yes",)), 0))
    await office.at_rest()
    assert not (await office.store.prompts.get(asked.prompt.id)).prompt.is_approved
    assert office.runs == []


async def test_a_press_counts_only_for_what_its_own_chat_has_offered_to_a_user(office, reading):
    journal = await reading()
    here = await offered(office, suggestions=("More",))
    there = await offered(office, Address("telegram", "2"), suggestions=("Secret",), feedback=True)
    forged = Suggested(here, 1), Rated(here, "up"), Suggested(there, 0), Rated(there, "up")
    for offer in (*forged, Rated("0" * 20, "up")):
        assert await press(office, offer) == GONE
    assert "not on this bot's list" in await press(office, Suggested(here, 0), by="Eve")
    assert (await questions(office), await journal.kinds()) == ([], [])


async def test_each_change_of_a_persons_rating_is_one_event(office, reading):
    journal, turn = await reading(), await offered(office, feedback=True)
    given = [("Ann", "up"), ("Ann", "down"), ("Bob", "down"), ("Ann", "up")]
    for by, rating in (given[0], *given):
        assert await press(office, Rated(turn, rating), by=by) == THANKS
    entries = await journal.read()
    assert [(each.facts["person"], each.facts["rating"]) for each in entries] == given
    assert len({each.id for each in entries}) == len(given)


async def test_someone_who_presses_on_and_on_stops_counting(office, reading):
    journal, turn = await reading(), await offered(office, feedback=True)
    for rating in ("up", "down") * 12:
        await press(office, Rated(turn, rating))
    assert await journal.kinds() == ["feedback.given"] * 20


@pytest.mark.parametrize("has_thumbs", [True, False])
async def test_a_typed_thumb_rates_the_last_answer_if_that_has_thumbs(office, reading, has_thumbs):
    await office.start()
    office.model.script("It is blue.", "Glad to hear it.")
    voice = Voice(feedback=has_thumbs)
    office.pipeline = Pipeline("telegram", ["*"], office.store, office.store.settings, voice=voice)
    await office.say("Which colour?")
    await office.at_rest()
    await office.say("/help")
    journal = await reading()
    await office.say(" 👍🏽")
    await office.at_rest()
    ratings = [each.facts["rating"] for each in await journal.read() if "rating" in each.facts]
    expected = (["up"], THANKS) if has_thumbs else ([], "Glad to hear it.")
    assert (ratings, office.system.telegram.shown()[-1]) == expected


async def test_a_thumb_in_reply_to_an_earlier_answer_rates_that_one(office, reading):
    await office.start()
    earlier, _ = [await offered(office, feedback=True) for _ in range(2)]
    await office.at_rest()
    journal, (page,) = await reading(), receipts_of(await office.store.turns.get(earlier)).pages
    await office.say("👎", reply_to=Quote(id=page.message_id, by_bot=True))
    assert [e.turn for e in await journal.read() if "rating" in e.facts] == [earlier]


async def test_a_hook_gets_a_rating_with_the_answer(office, monkeypatch):
    monkeypatch.setattr(sink, "POLL_SECONDS", 0.02)
    async with Receiver() as endpoint:
        await office.system.start("watchdog", hooks=[endpoint.hook(events=["feedback.*"])])
        await press(office, Rated(turn := await offered(office, feedback=True), "down"))
        await endpoint.has(1)
    event = verify_event(*endpoint.requests[0], SECRET)
    assert isinstance(event, hooks.FeedbackGiven)
    rated = event.turn, event.rating, event.person, event.text
    assert rated == (turn, "down", "Ann", "Your parcel has left.")


async def test_the_archive_keeps_a_rating_and_forgets_who_gave_it(desk, archive):
    await desk.open()
    turn = await offered(desk, GROUP, feedback=True)
    await press(desk, Rated(turn, "up"), by=NOOR.id, chat=GROUP)
    await desk.archived()
    (entry,) = await archive.audit(type="feedback.given")
    assert (entry["turn"], entry["summary"]) == (turn, f"{NOOR.id} gave a thumbs up.")
    await desk.forget()
    await desk.archived()
    (entry,) = await archive.audit(type="feedback.given")
    assert (entry["by"], entry["choice"]) == ("", "up")
    assert [key for key in await desk.index() if "journal" not in key] == []
