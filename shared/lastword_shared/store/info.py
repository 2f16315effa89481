"""What Redis says about itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from redis.exceptions import ResponseError

from lastword_shared.store.outage import Full


@dataclass(frozen=True)
class Info:
    command: Callable[..., Awaitable[Any]]
    key: Callable[[str], str]

    async def read(self, section: str = "default") -> dict[str, str]:
        """Returns the fields of a section of INFO, or none where that is forbidden."""
        try:
            lines = (await self.command("INFO", section)).splitlines()
        except ResponseError:
            return {}
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def is_at_memory_limit(self) -> bool:
        """Finds this out without INFO, by a write that changes nothing."""
        try:
            await self.command("SET", self.key("nothing"), "", "XX")
        except Full:
            return True
        return False
