"""The samples of the last hour."""

from lastword_shared.store.fleet.workers import KEPT_SECONDS, STEP_SECONDS, Samples


async def sample_at(store, monkeypatch, seconds):
    async def now(self):
        return seconds

    with monkeypatch.context() as patch:
        patch.setattr(Samples, "now", now)
        await store.samples.take()


async def test_a_sample_has_the_workers_the_backlog_and_the_latency_of_its_step(
    pipeline, store, monkeypatch, cli
):
    assert "no samples" in (await cli("trend")).out
    async with pipeline.roles("agent", "delivery"):
        turn = await pipeline.state(await pipeline.ask(), "delivered")
    await pipeline.ask()
    await store.fleet.heartbeat(["agent"])
    for steps in (1, 1, 2):  # A second watchdog adds nothing.
        await sample_at(store, monkeypatch, turn.delivery.acked_at + steps * STEP_SECONDS)

    busy, idle = (await cli.json("trend"))["samples"]
    assert (busy["workers"], busy["backlog"]["jobs_waiting"]) == ({"agent": 1}, 1)
    first_text = round(turn.progress.first_text_at - turn.accepted_at, 3)
    assert busy["latency"]["first_text"] == {"p50": first_text, "p95": first_text, "turns": 1}
    assert busy["latency"]["final_to_ack"]["p95"] == round(
        turn.delivery.acked_at - turn.progress.finished_at, 3
    )
    assert idle["latency"] == {}
    assert f"{first_text:.2f} s" in (await cli("trend")).out


async def test_percentiles_are_by_rank_and_old_samples_are_dropped(store, monkeypatch):
    now, link = await store.samples.now(), store.shards.home
    for rank in range(1, 101):
        entry = f"{round(now * 1000)}-{rank}"
        await link.command("XADD", link.key("latencies"), entry, "first_text", (101 - rank) * 1000)
    await sample_at(store, monkeypatch, now - KEPT_SECONDS - STEP_SECONDS)
    await sample_at(store, monkeypatch, now + STEP_SECONDS)
    (sample,) = await store.samples.read(0)
    assert (sample.latency["first_text"].p50, sample.latency["first_text"].p95) == (50, 95)
