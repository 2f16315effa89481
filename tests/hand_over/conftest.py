import time

import pytest

from lastword.settings import CATALOG
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_shared.runtime.registry import Registry
from lastword_shared.tasks import cancel
from tests.erasure.conftest import Clinic
from tests.support.model_wire import text_of
from tests.support.operations import operate
from tests.support.pipeline import CHAT


class Desk(Clinic):
    """Ann's direct chat with a bot, and the staff behind it."""

    def message(self, text="", by="Ann", **fields):
        return super().message(text, by, **{"chat": CHAT, "heard": None} | fields)

    async def pause(self, chat=CHAT, **options):
        registry = Registry(self.store, self.system.settings(), CATALOG)
        return await operate(registry, "pause_chat", chat=str(chat), **options)

    async def resume(self, chat=CHAT):
        return await operate(self.store, "resume_chat", chat=str(chat))

    async def write(self, text, author="Dana", chat=CHAT, **options):
        programs = Programs(self.store, self.store.settings)
        async with programs.turn(chat, SendOptions(author=author, **options)) as turn:
            turn.text(text)
        await programs.close()
        return turn.id

    async def transcript(self, chat=CHAT, **options):
        return await operate(self.store, "get_transcript", chat=str(chat), **options)

    async def restart_after(self, *steps):
        await cancel(self.roles)
        for step in steps:
            await step()
        self.roles = await self.start()

    async def let_the_time_run_out(self, chat=CHAT):
        link = self.store.shards.of_chat(chat)
        await link.command("ZADD", link.key("pause_ends"), int(time.time() * 1000) - 1, str(chat))

    async def seen(self):
        """What the chat shows once nothing is under way."""
        await self.at_rest()
        return self.system.telegram.shown()

    @property
    def asked(self):
        """The whole of the last question that the model got."""
        return text_of(self.model.requests[-1].messages[-1])


@pytest.fixture
async def desk(pipeline, tmp_path):
    return Desk(pipeline, tmp_path)
