"""A fleet in which there is something of everything for an operator to look at."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp

from lastword.local.stack import running
from lastword.platform.testing.waiting import until
from lastword_shared.store.lists.paging import ListQuery
from tests.support.models import Say
from tests.support.telegram import USER

TOKEN = "api-token-for-operators"
MARKUP = "<img src=x onerror=alert(1)>\x1b[2J"


@asynccontextmanager
async def operated(pipeline, name="Ada Lovelace", text="Where is my order?", **sections):
    """One person's question was answered, their next one failed, and an answer died."""
    settings = pipeline.settings(http={"port": 0, "api_token": TOKEN}, **sections)
    store, telegram = pipeline.store, pipeline.telegram

    async def their_turns():
        return set((await store.people.list_turns(str(USER), ListQuery(9))).rows)

    async def says(reply):
        pipeline.model.script(reply)
        before = await their_turns()
        update = telegram.update(text)
        update["message"]["from"]["first_name"] = name
        telegram.push(update)

        async def new_turns():
            return await their_turns() - before

        (turn,) = await until(new_turns)
        await pipeline.state(turn, "delivered")
        return turn

    async with running(settings) as service:
        url = f"http://127.0.0.1:{service.port}"
        answered = await says(f"You asked: {text}")
        failed = await says(Say(status=401))
        blocked = telegram.refuse(403, "Forbidden: bot was blocked by the user", times=99)
        dead = await pipeline.say("Your parcel is on its way.")
        await pipeline.state(dead, "dead")
        blocked.times = 0
        pipeline.model.script("It is on its way.")
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {TOKEN}"}) as http:
            yield SimpleNamespace(url=url, http=http, answered=answered, failed=failed, dead=dead)
