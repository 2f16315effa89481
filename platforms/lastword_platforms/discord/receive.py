"""One bot's way in: the gateway, to which one replica at a time is connected."""

from dataclasses import replace
from functools import partial

from discord import Message

from lastword_platforms.discord.addressing import Addressing
from lastword_platforms.discord.backlog import Backlog
from lastword_platforms.discord.files import Downloads
from lastword_platforms.discord.gateway import Gateway
from lastword_platforms.discord.settings import DiscordSettings
from lastword_producer.ingress.downloads import Unreadable
from lastword_producer.ingress.reception import Incoming, Reception
from lastword_producer.ingress.source import Source, one_replica
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently


class DiscordSource(Source):
    def __init__(
        self, name: str, account: DiscordSettings, store: Store, settings: Settings
    ) -> None:
        self._name, self._store = name, store
        self._reception = Reception(store, settings, account.allowed_users)
        self._addressing = Addressing(name, self._reception.allows)
        self._downloads = Downloads(name, settings.limits)
        self._backlog = Backlog(name)
        self._gateway = Gateway(name, account, self._heard)

    async def run(self) -> None:
        try:
            await one_replica(self._store, self._name, self._gateway.listen)
        finally:
            await self._backlog.close()

    def _heard(self, message: Message, bot: int) -> None:
        heard = self._addressing.read(message, bot)
        if heard and (incoming := self._reception.screen(heard)):
            allowed = self._reception.allows(incoming.sender)
            store = partial(self._with_files, message) if allowed else self._receive
            self._backlog.add(incoming, store, allowed=allowed)

    async def _with_files(self, message: Message, incoming: Incoming) -> None:
        try:
            async with self._downloads.files_of(message) as files:
                await self._receive(replace(incoming, files=files))
        except Unreadable as problem:
            await self._receive(replace(incoming, problem=str(problem)))

    async def _receive(self, incoming: Incoming) -> None:
        await patiently(lambda: self._reception.receive(incoming))


SOURCE = DiscordSource
