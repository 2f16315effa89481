"""A chat's questions keep their order, and one person's flood of them shuts nobody else out."""

import asyncio

from lastword_shared.errors import InboxFull
from lastword_shared.model.address import Address
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from tests.support.pipeline import CHAT


async def test_a_full_inbox_has_a_place_for_new_and_for_each_who_has_none(make_settings):
    store = Store(make_settings(limits={"inbox_depth": 2}))

    async def is_taken(**question):
        try:
            return bool(await store.intake.accept(CHAT, PlainQuestion("Hello?", **question)))
        except InboxFull:
            return False

    senders = "Ann", "Ann", "Ann", "Ann", "Bob", "Bob"  # The first is being answered.
    assert [await is_taken(sender=each) for each in senders] == [1, 1, 1, 0, 1, 0]
    assert [await is_taken(kind="new"), await is_taken(sender="Cy")] == [True, False]
    await store.close()


async def test_retry_finds_a_question_that_came_in_the_same_millisecond_as_new(make_settings):
    store = Store(make_settings())
    new, question = PlainQuestion(kind="new"), PlainQuestion("Hello?", sender="Ann")
    for number in range(20):  # Most of these pairs share a millisecond.
        chat, pair = Address("api", str(number)), (new, question)[:: 1 if number % 2 else -1]
        turns = await asyncio.gather(*(store.intake.accept(chat, each) for each in pair))
        found = await store.retries.find_last(chat, "Ann")
        assert (found and found.id) == (turns[1] if pair[1] is question else None)
    await store.close()
