"""Programs and commands keep things for as long as the fleet does."""

from datetime import timedelta

import pytest

from lastword.client import Client
from lastword_shared.model.usage import today
from tests.support.pipeline import CHAT

DAY = 86_400


async def days_left(pipeline, kind, name=CHAT):
    return round(await pipeline.redis("PTTL", kind, name) / 1000 / DAY)


@pytest.mark.parametrize("days", [90, 2])
async def test_a_program_with_default_settings_goes_by_the_fleets_retention(pipeline, store, days):
    async with pipeline.roles("agent", "delivery", retention_seconds=400 * DAY):
        pass  # The operator has lowered it since.
    async with pipeline.roles("agent", "delivery", retention_seconds=days * DAY):
        await pipeline.delivered(await pipeline.ask(sender="7"))
    async with Client(pipeline.settings()) as program:
        assert not await program.stop(str(CHAT))
    assert [await days_left(pipeline, kind) for kind in ("history", "seen")] == [days, days]

    link = store.shards.of_chat(CHAT)
    await link.command("PERSIST", link.key("people"))
    await pipeline.ask(sender="7")  # This store has the default settings too.
    assert round(await link.command("PTTL", link.key("people")) / 1000 / DAY) == days


async def test_commands_read_and_erase_usage_that_is_older_than_their_own_settings_allow(
    pipeline, store, cli
):
    fleet = {"usage_days": 400, "time_zone": "Asia/Tokyo"}
    async with pipeline.roles("agent", "delivery", **fleet):
        await pipeline.delivered(await pipeline.ask(sender="7"))
    day, link = today("Asia/Tokyo"), store.link
    for kind in ("usage", "spenders"):
        await link.command(
            "COPY", link.key(kind, str(day)), link.key(kind, str(day - timedelta(300)))
        )

    report = await cli.json("usage", "--days", "400")
    assert (report["time_zone"], report["rows"][0]["turns"]) == ("Asia/Tokyo", 2)
    await cli.json("forget", "telegram", "--person", "7")
    assert [row["person"] for row in (await cli.json("usage", "--days", "400"))["rows"]] == [""]
