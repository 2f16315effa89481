"""The answer to `/usage`."""

import asyncio

from lastword_shared.protocol.usage import Cost, last_days, next_midnight
from lastword_shared.settings import Settings
from lastword_shared.store import Store

DAYS = 30


async def describe_usage(store: Store, settings: Settings, account: str, person: str) -> str:
    """It tells a person of their own usage only."""
    days = last_days(min(DAYS, settings.usage_days), settings.time_zone)
    costs = await asyncio.gather(*(store.usage.of_person(account, person, day) for day in days))
    lines = [f"Today you have used {_worded(costs[-1])}."]
    if len(days) > 1:
        lines.append(f"In the last {len(days)} days it was {_worded(sum(costs, Cost()))}.")
    if cap := settings.limits.user_tokens_per_day:
        left, when = max(0, cap - costs[-1].tokens), next_midnight(settings.time_zone)
        lines.append(f"Of your daily {cap:,} tokens, {left:,} are left. They are renewed {when}.")
    return " ".join(lines)


def _worded(cost: Cost) -> str:
    about = "about " if cost.estimated_tokens else ""
    cached = f" ({cost.cached_tokens:,} of them cached)" if cost.cached_tokens else ""
    turns = f"{cost.turns:,} turn{'' if cost.turns == 1 else 's'}"
    return f"{about}{cost.tokens:,} tokens{cached} in {turns}"
