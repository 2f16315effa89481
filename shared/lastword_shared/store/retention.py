"""How long the fleet keeps things, as its roles have announced it.

Programs and commands go by this and not by their own settings, which may be the defaults.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from lastword_shared import codec
from lastword_shared.settings import Settings
from lastword_shared.store.link import ms
from lastword_shared.store.shards import Shards


@dataclass(frozen=True, slots=True)
class UsageSettings:
    """What the agents count usage by."""

    days: int
    time_zone: str
    person_cap: int | None
    account_cap: int | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        caps = settings.limits.user_tokens_per_day, settings.limits.account_tokens_per_day
        return cls(settings.usage_days, settings.time_zone, *caps)


@dataclass(frozen=True)
class Retention:
    shards: Shards
    settings: Settings

    async def announce(self, roles: Collection[str]) -> bool:
        """Stores these roles' settings in every shard that is there. True if all of them are."""
        if self.settings.is_private:  # All of a terminal's keys have to expire.
            return True
        fields = dict.fromkeys(roles, str(ms(self.settings.retention_seconds)))
        if "agent" in roles:
            fields["usage"] = codec.dump(UsageSettings.of(self.settings))
        words = [word for pair in fields.items() for word in pair]
        told = await self.shards.ask_reachable(
            lambda link: link.command("HSET", link.key("retention"), *words)
        )
        return len(told) == len(self.shards)

    async def of_usage(self) -> UsageSettings:
        """Returns the agents' settings, or this process's own if no agent has ever run."""
        home = self.shards.home
        stored = await home.command("HGET", home.key("retention"), "usage")
        return codec.load(UsageSettings, stored) if stored else UsageSettings.of(self.settings)
