"""A program's question reads a group's talk as a person's does, and erasure reaches that."""

import time

import pytest

from lastword_shared.model.request import Passage
from lastword_shared.store.intake.questions import PlainQuestion
from tests.erasure.conftest import GROUP, SECRET


async def talk(clinic):
    await clinic.say(f"I have {SECRET}", "Noor", heard="NOT")
    await clinic.say("We ship on Friday 🚢", heard="NOT")


async def ask(clinic, text="Sum up the day."):
    return await clinic.store.intake.accept(GROUP, PlainQuestion(text))


@pytest.mark.parametrize("is_scheduled", [False, True])
async def test_it_quotes_the_talk_once_and_whoever_is_erased_goes(clinic, is_scheduled):
    clinic.model.script(lambda request: f"You said {request.question}")
    if is_scheduled:
        turn = await clinic.store.schedule.add_question(GROUP, "Sum up the day.", "k", time.time())
    await talk(clinic)
    if is_scheduled:
        await clinic.store.schedule.start_due(clinic.store.shards.of_chat(GROUP))
    else:
        turn = await ask(clinic)
    await clinic.start()
    await clinic.system.state(turn, "delivered")
    asked = str(clinic.model.requests[0].messages[-1])
    assert asked.index(SECRET) < asked.index("Friday 🚢") < asked.index("Sum up the day.")
    assert 'kind="overheard" from="Noor"' in asked

    await clinic.ask("And now?")
    assert "We ship" not in str(clinic.model.requests[-1].messages[-1])
    await clinic.forget()
    assert await clinic.index() == []
    assert await clinic.keys_with("We ship on Friday")


async def test_it_does_not_quote_someone_who_is_being_erased(clinic):
    await talk(clinic)
    await clinic.store.erasures.mark_person("telegram", "4711")
    message = (await clinic.store.turns.get(await ask(clinic))).message
    assert [each.text for each in message.passages] == ["We ship on Friday 🚢", "Sum up the day."]


async def test_it_quotes_the_latest_talk_that_fits_and_an_edit_for_its_original(clinic):
    for number in (*range(40), 38):
        text = f"{number:02}{time.time_ns()}".ljust(1000, "é")
        passage = Passage("overheard", text, id=str(number))
        await clinic.store.intake.overhear(GROUP, passage, 100)
    *quoted, _ = (await clinic.store.turns.get(await ask(clinic))).message.passages
    assert [each.id for each in quoted] == list(map(str, range(8, 40)))
    assert quoted[-2] == passage
