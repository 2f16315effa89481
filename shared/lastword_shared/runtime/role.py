"""What ingress, agent, delivery and watchdog have in common."""

import asyncio
import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from aiohttp import web

WEDGED_SECONDS = 60


class Role(ABC):
    name: ClassVar[str]

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.stopping = asyncio.Event()
        self._pulse = time.monotonic()

    @abstractmethod
    async def run(self) -> None:
        """Sets `started`, works until `stopping` is set, and then winds down."""

    async def catch_up(self) -> None:  # noqa: B027
        """Takes a moment for what a role that stopped before it in this process has left."""

    def mount(self, app: "web.Application") -> None:  # noqa: B027
        """Adds the role's own routes."""

    def pulse(self) -> None:
        """The main loop calls this on each round, also on one that met an outage."""
        self._pulse = time.monotonic()

    @property
    def wedged(self) -> bool:
        return not self.stopping.is_set() and time.monotonic() - self._pulse > WEDGED_SECONDS
