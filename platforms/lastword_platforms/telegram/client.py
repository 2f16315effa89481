"""The bot's connection to Telegram, and patience with its errors."""

import asyncio
from pathlib import Path
from typing import TypeVar

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.session.base import BaseSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import DeleteWebhook, GetUpdates, TelegramMethod
from aiohttp import ClientSession

from lastword_shared.notices import Notice
from lastword_shared.platform.http import Http, connector, proxy_for
from lastword_shared.platform.inbound import FetchFailed, TooLarge, Unreadable
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.masking import Scrubber
from lastword_shared.tasks import Backoff
from . import TelegramSettings

T = TypeVar("T")

CALL_SECONDS = 35
ANSWER_SECONDS = 5
"""Later updates are not confirmed while a press is being answered, so that call is short."""
ANSWER_CHARACTERS = 200

ERRORS = (exceptions.AiogramError, UnicodeDecodeError)
"""All that a call raises. Their text may hold the token or a message, so it is never logged."""


class _Session(AiohttpSession):
    """Takes its proxy from the environment, as delivery does."""

    def __init__(self, api: TelegramAPIServer, guard: Guard | None) -> None:
        # The parent's would load every root certificate for each bot, into a context never used.
        BaseSession.__init__(self, api=api, timeout=CALL_SECONDS)
        self._session, self._guard = None, guard

    async def create_session(self) -> ClientSession:
        if self._session is None:
            proxy = proxy_for(self.api.base, self._guard)
            self._session = ClientSession(connector=connector(self._guard), proxy=proxy)
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class BotClient:
    def __init__(self, name: str, account: TelegramSettings) -> None:
        self._name, self._files_folder = name, account.files_folder
        session = _Session(TelegramAPIServer.from_base(account.api_url), account.guard)
        self.bot = Bot(account.token.get_secret_value(), session)
        self._http = Http(account.api_url, guard=account.guard)

    async def insist(self, method: TelegramMethod[T]) -> T:
        """Repeats a call until it works."""
        backoff = Backoff(f"{self._name}: {method.__api_method__}")
        while True:
            try:
                if (result := await self.bot(method)) is None:
                    raise exceptions.AiogramError
            except ERRORS as error:
                await backoff.failed(self.explain(error), getattr(error, "retry_after", 0))
                if isinstance(method, GetUpdates) and _webhook_in_the_way(error):
                    await self.insist(DeleteWebhook())
            else:
                backoff.succeeded()
                return result

    async def download(self, file_id: str, max_bytes: int) -> bytes:
        try:
            file = await self.bot.get_file(file_id)
        except ERRORS as error:
            if isinstance(error, exceptions.TelegramBadRequest) and "too big" in error.message:
                raise Unreadable(Notice("platforms.telegram_too_large")) from None
            raise FetchFailed(self.explain(error)) from None
        if not (file and file.file_path):
            raise FetchFailed("the server names no file")
        if self._files_folder:
            folder = self._files_folder
            return await asyncio.to_thread(self._read, folder, file.file_path, max_bytes)
        url = self.bot.session.api.file_url(self.bot.token, file.file_path)
        try:
            return (await self._http.download(url, max_bytes)).body
        except FetchFailed as error:
            if error.status != 404:
                raise
            raise FetchFailed("a Bot API server of your own needs files_folder") from None

    async def answer_press(self, press_id: str, text: str) -> None:
        """The button spins until this call, so it is made even when there is nothing to say."""
        try:
            await self.bot.answer_callback_query(
                press_id, text[:ANSWER_CHARACTERS] or None, request_timeout=ANSWER_SECONDS
            )
        except ERRORS as error:
            raise FetchFailed(self.explain(error)) from None

    async def close(self) -> None:
        await self.bot.session.close()
        await self._http.close()

    def _read(self, folder: Path, file_path: str, max_bytes: int) -> bytes:
        """A server of one's own serves no files. It keeps each bot's in a folder named by the
        token, and gives a path within that or, with `--local`, the whole path on its machine."""
        own = (folder / self.bot.token).resolve()
        try:
            path = (own / file_path.rpartition(f"/{self.bot.token}/")[2]).resolve()
            if not path.is_relative_to(own):
                raise FetchFailed("the server names a file outside the bot's folder")
            with path.open("rb") as file:
                data = file.read(max_bytes + 1)
        except (OSError, ValueError) as error:  # Its text holds the path, and so the token.
            raise FetchFailed(f"{type(error).__name__}; check files_folder") from None
        if len(data) > max_bytes:
            raise TooLarge
        return data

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
                return Scrubber([self.bot.token])(error.message)
            case exceptions.TelegramNetworkError():
                return "Telegram cannot be reached; if this lasts, check the network and api_url"
            case _:
                return "the server answers with an error; if this lasts, check api_url"


def _webhook_in_the_way(error: Exception) -> bool:
    return (
        isinstance(error, exceptions.TelegramConflictError) and "webhook" in error.message.lower()
    )
