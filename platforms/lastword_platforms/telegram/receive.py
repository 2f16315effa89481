"""One bot's way in: by polling, or by webhook where the account has a `webhook_url`."""

import asyncio
import hmac
import logging
from urllib.parse import urlsplit

import orjson
from aiogram.methods import GetMe, SetMyCommands, SetWebhook
from aiogram.types import BotCommand, User
from aiohttp import web

from lastword_platforms.telegram.client import ERRORS, Api
from lastword_platforms.telegram.polling import Poller
from lastword_platforms.telegram.reader import Reader
from lastword_platforms.telegram.settings import TelegramSettings
from lastword_platforms.telegram.updates import KINDS, warm_up
from lastword_producer.ingress.reception import COMMANDS, Reception
from lastword_producer.ingress.source import Source, one_replica
from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import cancel, wait_for
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

log = logging.getLogger(__name__)

SIGN_IN_SECONDS = 3
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


class TelegramSource(Source):
    def __init__(
        self, name: str, account: TelegramSettings, store: Store, settings: Settings
    ) -> None:
        self._name, self._store = name, store
        self._path = f"/webhooks/{name}"
        self._url = account.webhook_url
        self._secret = account.webhook_secret.get_secret_value() if account.webhook_secret else ""
        self._api = Api(name, account)
        self._reception = Reception(
            store, settings, account.allowed_users, by_webhook=bool(self._url)
        )
        self._reader: Reader
        self._has_reader = asyncio.Event()
        warm_up()

    def routes(self) -> list[web.RouteDef]:
        return [web.post(self._path, self._posted)] if self._url else []

    async def run(self) -> None:
        menu = asyncio.create_task(self._set_menu())
        try:
            bot = await self._api.insist(GetMe())
            log.info("%s: signed in as @%s", self._name, bot.username)
            await (self._take_posts(bot, self._url) if self._url else self._poll(bot))
        finally:
            await cancel(menu)
            await self._api.bot.session.close()

    async def _set_menu(self) -> None:
        menu = [
            BotCommand(command=name, description=purpose)
            for name, purpose in COMMANDS.items()
            if purpose
        ]
        try:
            await self._api.bot(SetMyCommands(commands=menu))
        except ERRORS as error:
            log.info("%s: the command menu was not set: %s", self._name, self._api.explain(error))

    async def _poll(self, bot: User) -> None:
        reader = Reader(self._api, bot, self._reception, patiently)
        await one_replica(self._store, self._name, lambda: Poller(self._api, reader.store).run())

    async def _take_posts(self, bot: User, url: str) -> None:
        self._reader = Reader(self._api, bot, self._reception, lambda write: write())
        self._has_reader.set()
        url = url if urlsplit(url).path else url + self._path
        await self._api.insist(
            SetWebhook(url=url, secret_token=self._secret, allowed_updates=KINDS)
        )
        log.info("%s: the webhook is registered", self._name)
        await asyncio.Future()

    async def _posted(self, request: web.Request) -> web.Response:
        """Telegram posts an update again until the answer is a 2xx."""
        given = request.headers.get(_SECRET_HEADER, "")
        if not (given.isascii() and hmac.compare_digest(given, self._secret)):
            return web.Response(status=401, text=f"{_SECRET_HEADER} is missing or wrong\n")
        try:
            update = orjson.loads(await request.read())
        except orjson.JSONDecodeError:
            update = None
        if not isinstance(update, dict):
            return web.Response(status=400, text="the body is not a JSON object\n")
        if not await wait_for(self._has_reader, SIGN_IN_SECONDS):
            return web.Response(status=503, text="the bot has not signed in yet\n")
        try:
            await self._reader.store(update)
        except Unavailable:
            return web.Response(status=503, text="Redis is unavailable\n")
        return web.Response()


SOURCE = TelegramSource
