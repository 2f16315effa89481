"""Scheduled, resumed and quoted turns, on a Redis that the released workers serve too."""

import asyncio
from datetime import UTC, datetime

import pytest

import lastword
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_workers.watchdog import EVERY_SECONDS
from tests.real.test_side_by_side import PATIENCE, fleets  # noqa: F401
from tests.support.fleet import ROLES
from tests.support.pipeline import CHAT


@pytest.fixture
async def client(settings, redis_url):
    async with lastword.connect(redis_url, prefix=settings.prefix) as client:
        yield client


async def test_the_release_leaves_them_alone_until_a_newer_worker_comes(fleets, pipeline, client):  # noqa: F811
    chat, now = str(CHAT), datetime.now(UTC)
    pipeline.model.script("Asked.")
    await fleets["old"].start(*ROLES)
    scheduled = await client.deliver(chat, "Scheduled.", at=now)
    asked = await client.ask(chat, "Later?", at=now)
    await (await client.deliver(chat, "At once.")).delivered(PATIENCE)
    with pytest.raises(RuntimeError):
        async with client.turn("telegram:7", key="job", resume=True) as broken:
            await broken.text("Half")
            raise RuntimeError
    await asyncio.sleep(LEASE_SECONDS + 3 * EVERY_SECONDS)  # It would have closed the turn by now.
    assert pipeline.telegram.shown() == ["At once."]

    await fleets["new"].start("watchdog")
    for turn in (scheduled, asked):
        await turn.delivered(PATIENCE)
    assert pipeline.telegram.shown() == ["At once.", "Scheduled.", "Asked."]

    await fleets["new"].start("delivery")
    resumed = await client.deliver("telegram:7", "Whole.", key="job", resume=True)
    await resumed.delivered(PATIENCE)
    assert pipeline.telegram.shown(7) == ["Whole."]
