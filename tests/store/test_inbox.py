"""One person's flood of questions shuts nobody else out of a chat."""

from lastword_shared.errors import InboxFull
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
