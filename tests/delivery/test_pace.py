"""A worker slows the previews of a fast platform as it fills."""

from dataclasses import replace

import pytest

from lastword_platforms.telegram.send import TelegramAdapter
from lastword_workers.delivery import owner, turn


@pytest.mark.parametrize(
    ("platforms", "setting", "previews_per_second", "expected"),
    [
        (0.04, None, 200, 0.04),
        (0.04, None, 10, 0.1),
        (0.04, None, 1, 0.15),
        (1, None, 0.1, 1),
        (0.04, 0.02, 1, 0.02),
    ],
    ids=["quiet", "busy", "crowded", "a slow platform", "a fixed pace"],
)
async def test_the_chats_of_a_worker_share_its_previews(
    pipeline, monkeypatch, platforms, setting, previews_per_second, expected
):
    capabilities, plan, intervals = TelegramAdapter.capabilities, turn.plan, set()

    def noting(screen, receipts, rules, now):
        intervals.add(rules.edit_interval)
        return plan(screen, receipts, rules, now)

    def paced(*arguments):
        return replace(capabilities(*arguments), edit_interval=platforms)

    monkeypatch.setattr(turn, "plan", noting)
    monkeypatch.setattr(TelegramAdapter, "capabilities", paced)
    monkeypatch.setattr(owner, "PREVIEWS_PER_SECOND", previews_per_second)
    await pipeline.start("delivery", streaming={"edit_interval": setting})
    assert await pipeline.delivered(await pipeline.say("Hello")) == ["Hello"]
    assert intervals == {expected}
