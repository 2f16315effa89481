"""The bot's connection to Telegram, and patience with its errors."""

import asyncio
import logging
from typing import TypeVar

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import DeleteWebhook, GetUpdates, TelegramMethod
from aiohttp import ClientSession

from lastword_platforms.telegram.settings import TelegramSettings
from lastword_shared.seam.proxy import proxy_for

log = logging.getLogger(__name__)
T = TypeVar("T")

CALL_SECONDS = 35
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 4

ERRORS = (exceptions.AiogramError, UnicodeDecodeError)
"""All that a call raises. Their text may hold the token or a message, so it is never logged."""


class _Session(AiohttpSession):
    """Takes its proxy from the environment, as delivery does."""

    async def create_session(self) -> ClientSession:
        if self._session is None:
            self._session = ClientSession(proxy=proxy_for(self.api.base))
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class Api:
    def __init__(self, name: str, account: TelegramSettings) -> None:
        self.name = name
        session = _Session(api=TelegramAPIServer.from_base(account.api_url), timeout=CALL_SECONDS)
        self.bot = Bot(account.token.get_secret_value(), session)

    async def insist(self, method: TelegramMethod[T]) -> T:
        """Repeats a call until it works, and logs each kind of trouble once."""
        told: set[str] = set()
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                if (result := await self.bot(method)) is None:
                    raise exceptions.AiogramError
            except ERRORS as error:
                if (trouble := self.explain(error)) not in told:
                    told.add(trouble)
                    log.error("%s: %s failed: %s", self.name, method.__api_method__, trouble)
                await asyncio.sleep(getattr(error, "retry_after", pause))
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
                if isinstance(method, GetUpdates) and _webhook_in_the_way(error):
                    await self.insist(DeleteWebhook())
            else:
                if told:
                    log.info("%s: %s works again", self.name, method.__api_method__)
                return result

    def explain(self, error: Exception) -> str:
        match error:
            case exceptions.TelegramUnauthorizedError():
                return "Telegram refuses the token; set the one that @BotFather shows"
            case exceptions.TelegramNotFound():
                return "the server knows no such bot or method; check token and api_url"
            case exceptions.TelegramConflictError() if _webhook_in_the_way(error):
                return "the bot has a webhook, which is now removed; set webhook_url to use one"
            case exceptions.TelegramConflictError():
                return "another program polls with this token; stop it, or give it its own bot"
            case exceptions.TelegramRetryAfter():
                return "Telegram asks for a pause"
            case exceptions.TelegramBadRequest():
                return error.message.replace(self.bot.token, "***")
            case exceptions.TelegramNetworkError():
                return "Telegram cannot be reached; if this lasts, check the network and api_url"
            case _:
                return "the server answers with an error; if this lasts, check api_url"


def _webhook_in_the_way(error: Exception) -> bool:
    return (
        isinstance(error, exceptions.TelegramConflictError) and "webhook" in error.message.lower()
    )
