"""The bot's connection to the gateway, and patience with its errors.

discord.py speaks the protocol and keeps track of servers and threads. The loop that reconnects is
ours, because `Client.connect` dials a built-in host whatever `api_url` says, redials a closed
socket with no pause, and can wait a quarter of an hour after a network error.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import HTTPClient, Route
from yarl import URL

from lastword_platforms.discord.settings import DiscordSettings
from lastword_shared.seam.proxy import proxy_for

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30
CLOSE_SECONDS = 2
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 8
SESSION_SECONDS = 90
"""Discord resets the token of a bot that starts over 1,000 sessions a day, or one in 86 s."""

_BAD_TOKEN, _NEEDS_SHARDS, _INTENT_NOT_ALLOWED = 4004, 4011, 4014

Listener = Callable[[discord.Message, int], None]
"""Takes each message, in order, with the id of the bot."""

# The gateway's voice half is never used, so nobody need be told to install its libraries.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Api(HTTPClient):
    """Calls `api_url`, where discord.py has one address for the whole process."""

    def __init__(self, api_url: str) -> None:
        super().__init__(asyncio.get_running_loop(), proxy=proxy_for(api_url))
        self._api_url = api_url

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._api_url + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)


class _Client(discord.Client):
    def __init__(self, api_url: str, intents: discord.Intents, listener: Listener) -> None:
        super().__init__(intents=intents, max_messages=None)
        self.http = _Api(api_url)
        self._listener = listener

    def dispatch(self, event: str, /, *arguments: Any, **options: Any) -> None:
        """Calls the listener at once, where the stock method would start a task for it."""
        if event == "message" and self.user:
            self._listener(arguments[0], self.user.id)


class Gateway:
    def __init__(self, name: str, account: DiscordSettings, listener: Listener) -> None:
        self._name, self._account, self._listener = name, account, listener
        self._intents = discord.Intents(guilds=True, messages=True, message_content=True)
        self._pause = FIRST_PAUSE_SECONDS
        self._last_trouble = ""

    async def listen(self) -> None:
        """Runs until it is cancelled."""
        while True:
            client = _Client(self._account.api_url, self._intents, self._listener)
            try:
                async with client:
                    await self._session(client)
            except Exception as error:
                self._tell(error)
                if _close_code(error) == _INTENT_NOT_ALLOWED:
                    self._intents.message_content = False
                was_heard = client.ws is not None or isinstance(error, discord.LoginFailure)
                await self._wait(SESSION_SECONDS if was_heard else LONGEST_PAUSE_SECONDS)

    async def _session(self, client: _Client) -> None:
        """Starts a session, and resumes it for as long as Discord replays what it missed."""
        async with asyncio.timeout(CONNECT_SECONDS):
            bot = await client.http.static_login(self._account.token.get_secret_value())
            front_door = URL((await client.http.request(Route("GET", "/gateway/bot")))["url"])
        log.info("%s: signed in as %s", self._name, bot["username"])
        dial: dict[str, Any] = {"gateway": front_door, "initial": True}
        while True:
            before = client.ws
            try:
                await self._connection(client, dial)
            except Exception as error:
                socket = client.ws
                if _close_code(error) or not (socket and socket.session_id):
                    raise
                if not isinstance(error, ReconnectWebSocket):
                    self._tell(error)
                dial = {
                    "gateway": front_door if socket is before else socket.gateway,
                    "resume": True,
                    "session": socket.session_id,
                    "sequence": socket.sequence,
                }
                await self._wait(LONGEST_PAUSE_SECONDS)

    async def _connection(self, client: _Client, dial: dict[str, Any]) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            socket = client.ws = await DiscordWebSocket.from_client(client, **dial)
        opened_at = time.monotonic()
        try:
            while True:
                await socket.poll_event()
        finally:
            if time.monotonic() - opened_at > SESSION_SECONDS:
                self._pause, self._last_trouble = FIRST_PAUSE_SECONDS, ""
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await socket.close()

    async def _wait(self, longest: float) -> None:
        await asyncio.sleep(min(self._pause, longest))
        self._pause = min(self._pause * 2, SESSION_SECONDS)

    def _tell(self, error: Exception) -> None:
        if (trouble := _explain(error)) != self._last_trouble:
            self._last_trouble = trouble
            log.error("%s: %s", self._name, trouble)


def _close_code(error: Exception) -> int | None:
    """Set only where the gateway has refused the bot, so that there is no session to resume."""
    return error.code if isinstance(error, discord.ConnectionClosed) else None


def _explain(error: Exception) -> str:
    """The error's own text may hold a message, so it is never logged."""
    code = _close_code(error)
    if code == _BAD_TOKEN or isinstance(error, discord.LoginFailure):
        return "Discord refuses the token; set the one from the Bot page of the Developer Portal"
    if code == _INTENT_NOT_ALLOWED:
        return (
            "the bot hears only direct messages and mentions; for the rest, turn on Message "
            "Content Intent on the Bot page of the Developer Portal, and restart ingress"
        )
    if code == _NEEDS_SHARDS:
        return "the bot is in too many servers for one connection; spread them over several bots"
    if isinstance(error, discord.HTTPException):
        return f"the API answers with HTTP {error.status}; if this lasts, check api_url"
    if isinstance(error, ReconnectWebSocket):
        return "Discord ended the session; messages are missed until the next one starts"
    return (
        f"the connection failed ({code or type(error).__name__}); "
        "if this lasts, check the network and api_url"
    )
