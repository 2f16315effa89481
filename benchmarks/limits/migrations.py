"""A scene of data from an earlier release."""

import asyncio
import base64
import random
import time
from itertools import chain

from lastword_shared import codec
from lastword_shared.model.messages import ModelMessage
from lastword_shared.store.migrations.to_format_3 import convert
from lastword_shared.store.people.askers import AskerEntry
from .steps import CHAT, LIMITS, SETTINGS, WIDE, finish, open_writer


async def oldest_format(store):
    """A web chat has a full history, 1,000 people, and the widest question with a whole file."""
    link, agent, chat = store.link, SETTINGS.agent, str(CHAT)
    said = [ModelMessage("user", WIDE * (agent.history_chars // agent.history_turns))]
    for n in range(agent.history_turns):
        turn = await finish(await open_writer(store))
        entry = codec.dump([*said, ModelMessage("assistant", str(n))])
        await link.command("RPUSH", link.key("history", chat), entry)
    older = {"v": 1, "kind": "question", "question": WIDE * LIMITS.question_chars}
    await link.command("HSET", link.key("turn", turn), *chain(*older.items()))
    whole = base64.b64encode(random.Random(0).randbytes(LIMITS.file_bytes))
    await link.command_alone("HSET", link.key("files", turn), "0", whole)
    await store.hosted.add(CHAT, f"{turn}-0", codec.dump({"text": WIDE * 8000}))
    for n in range(1000):
        asker = AskerEntry(chat, str(n), "", time.time())
        await link.command("ZADD", link.key("people"), asker.asked_at * 1000, asker.member)
    assert await convert(store, between_steps=lambda: asyncio.sleep(0)) == 1


SCENES = [oldest_format]
