"""One bot's way in: by polling, or by webhook where the account has a `webhook_url`."""

import lastword_platforms.telegram.lazy_aiogram  # noqa: F401

# isort: split
import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from aiogram.methods import GetMe, GetUpdates, SetWebhook

from lastword_shared.codec import Json
from lastword_shared.errors import Unavailable
from lastword_shared.platform.inbound import GroupMoved, Inbound
from lastword_shared.platform.source import Inlet, NotSigned, Post, Source, matches_secret
from lastword_shared.tasks import cancel, wait_for
from . import TelegramSettings
from .client import BotClient
from .menu import set_menus
from .messages import KINDS, UpdateReader, warm_up

log = logging.getLogger(__name__)

POLL_SECONDS = 25
REPEAT_SECONDS = 0.55
"""The server gives only one update to a poll that repeats an offset within half a second."""


class _GetRawUpdates(GetUpdates):
    """Leaves the updates as JSON, since aiogram fails a whole batch for one that it cannot read."""

    __returning__ = list[Any]


async def poll(
    client: BotClient, inlet: Inlet, read: Callable[[Json], Inbound | GroupMoved | None]
) -> None:
    """Polls for updates, and confirms each once it is stored. While one is slow to store, it and
    all later ones come again with each poll.
    """
    unconfirmed: dict[int, asyncio.Future[bool] | None] = {}
    offset = None
    while True:
        batch: list[Any] = await client.insist(
            _GetRawUpdates(offset=offset, timeout=POLL_SECONDS, allowed_updates=KINDS)
        )
        for update in batch:
            match update:
                case {"update_id": int(number)} if _is_new(number, unconfirmed):
                    inbound = read(update)
                    unconfirmed[number] = inlet.hand_in(inbound) if inbound else None
        if storing := [stored for stored in unconfirmed.values() if stored]:
            await asyncio.wait(storing, timeout=REPEAT_SECONDS)
        previous, offset = offset, _confirm(unconfirmed)
        if batch and offset == previous and all(stored.done() for stored in storing):
            await asyncio.sleep(REPEAT_SECONDS)


def _is_new(number: int, unconfirmed: dict[int, asyncio.Future[bool] | None]) -> bool:
    """One that ingress had no room for is handed in again."""
    stored = unconfirmed.get(number)
    return number not in unconfirmed or bool(stored and stored.done() and not stored.result())


def _confirm(unconfirmed: dict[int, asyncio.Future[bool] | None]) -> int | None:
    """Forgets the updates before the first unstored one, and returns the offset that confirms
    them. No offset is kept, because Telegram's ids may start again lower."""
    offset = None
    for number, stored in list(unconfirmed.items()):
        if stored and not (stored.done() and stored.result()):
            return number
        del unconfirmed[number]
        offset = number + 1
    return offset


SIGN_IN_SECONDS = 3
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


class TelegramSource(Source):
    def __init__(self, name: str, account: TelegramSettings) -> None:
        self._name, self._account, self._url = name, account, account.webhook_url
        self._secret = account.webhook_secret.get_secret_value() if account.webhook_secret else ""
        self._client = BotClient(name, account)
        self._reader: UpdateReader
        self._signed_in = asyncio.Event()
        warm_up()

    async def run(self, inlet: Inlet) -> None:
        menu = asyncio.create_task(set_menus(self._name, self._account, self._client, inlet))
        try:
            with inlet.serving(partial(self._posted, inlet)) if self._url else nullcontext():
                await self._sign_in()
                with inlet.parsing(self._parse):
                    if self._url:
                        await self._register_webhook(self._url)
                        await asyncio.Future()
                    await inlet.lead(lambda: poll(self._client, inlet, self._reader.read))
        finally:
            await cancel(menu)
            await self._client.close()

    async def _sign_in(self) -> None:
        bot = await self._client.insist(GetMe())
        log.info("%s: signed in as @%s", self._name, bot.username)
        self._reader = UpdateReader(self._name, self._client, bot)
        self._signed_in.set()

    async def _parse(self, update: Json) -> Inbound | None:
        heard = self._reader.read(update)
        return None if isinstance(heard, GroupMoved) else heard

    async def _register_webhook(self, url: str) -> None:
        url = url if urlsplit(url).path else f"{url}/webhooks/{self._name}"
        await self._client.insist(
            SetWebhook(url=url, secret_token=self._secret, allowed_updates=KINDS)
        )
        log.info("%s: the webhook is registered", self._name)

    async def _posted(self, inlet: Inlet, post: Post) -> list[asyncio.Future[bool]]:
        if not matches_secret(post.headers.get(_SECRET_HEADER), self._secret):
            raise NotSigned(f"{_SECRET_HEADER} is missing or wrong")
        update = post.fields()
        if not await wait_for(self._signed_in, SIGN_IN_SECONDS):
            raise Unavailable("the bot has not signed in yet")
        inbound = self._reader.read(update)
        return [inlet.hand_in(inbound)] if inbound else []
