"""The bot's connection to the gateway, and patience with its errors.

discord.py speaks the protocol and keeps track of servers and threads. The loop that reconnects is
ours, because `Client.connect` dials a built-in host whatever `api_url` says, redials a closed
socket with no pause, and can wait a quarter of an hour after a network error. That takes some of
its private parts, so its version is pinned.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import HTTPClient, Route
from yarl import URL

from lastword_platforms.discord.settings import DiscordSettings
from lastword_shared.seam.backoff import Backoff
from lastword_shared.seam.proxy import proxy_for

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30
CLOSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 8
SESSION_SECONDS = 90
"""Discord resets the token of a bot that starts over 1,000 sessions a day, or one in 86 s."""

_BAD_TOKEN, _NEEDS_SHARDS, _INTENT_NOT_ALLOWED = 4004, 4011, 4014

# The gateway's voice half is never used, so nobody need be told to install its libraries.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class Listener(ABC):
    """Hears one session. Each method is called before the next event is read."""

    @abstractmethod
    def started(self) -> None: ...

    @abstractmethod
    def server_arrived(self, server: discord.Guild) -> None:
        """One of the servers that the bot was in at the start, now with its channels."""

    @abstractmethod
    def has_all_servers(self) -> None: ...

    @abstractmethod
    def said(self, message: discord.Message) -> None: ...

    @abstractmethod
    def edited(self, message: discord.Message) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...


class _Api(HTTPClient):
    """Calls `api_url`, where discord.py has one address for the whole process."""

    def __init__(self, api_url: str) -> None:
        super().__init__(asyncio.get_running_loop(), proxy=proxy_for(api_url))
        self._api_url = api_url

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._api_url + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)


class _Client(discord.Client):
    listener: Listener

    def __init__(self, api_url: str, intents: discord.Intents) -> None:
        super().__init__(intents=intents, max_messages=None, guild_ready_timeout=0.1)
        self.http = self._connection.http = _Api(api_url)
        self._awaited_servers: set[int] = set()

    def dispatch(self, event: str, /, *arguments: Any, **options: Any) -> None:
        """Calls the listener at once, where the stock method would start a task for it."""
        match event, arguments:
            case "connect", ():
                self._awaited_servers = {server.id for server in self.guilds}
                self.listener.started()
                self._tell_of_servers()
            case "message", (message,):
                self._tell_of_servers()
                self.listener.said(message)
            case "raw_message_edit", (change,):
                self.listener.edited(change.message)
            case "guild_available" | "guild_join" | "ready", _:
                self._tell_of_servers()

    def _tell_of_servers(self) -> None:
        """discord.py announces a server only after a pause, in which a message may come from it."""
        for server in map(self.get_guild, list(self._awaited_servers)):
            if server and not server.unavailable:
                self._awaited_servers.remove(server.id)
                self.listener.server_arrived(server)
        if not self._awaited_servers:
            self.listener.has_all_servers()


class Gateway:
    def __init__(self, name: str, account: DiscordSettings) -> None:
        self._name, self._account = name, account
        self._intents = discord.Intents(guilds=True, messages=True, message_content=True)
        self._dialling = Backoff(f"{name}: the gateway", LONGEST_PAUSE_SECONDS)
        self._starting = Backoff(f"{name}: the session", SESSION_SECONDS)

    async def listen(self, open_listener: Callable[[discord.Client], Awaitable[Listener]]) -> None:
        """Runs until it is cancelled."""
        while True:
            client = _Client(self._account.api_url, self._intents)
            try:
                async with client:
                    client.listener = await open_listener(client)
                    try:
                        await self._session(client)
                    finally:
                        await client.listener.close()
            except Exception as error:
                if _close_code(error) == _INTENT_NOT_ALLOWED:
                    self._intents.message_content = False
                was_heard = client.ws is not None or isinstance(error, discord.LoginFailure)
                await (self._starting if was_heard else self._dialling).failed(_explain(error))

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
                dial = {
                    "gateway": front_door if socket is before else socket.gateway,
                    "resume": True,
                    "session": socket.session_id,
                    "sequence": socket.sequence,
                }
                is_routine = isinstance(error, ReconnectWebSocket)
                await self._dialling.failed("" if is_routine else _explain(error))

    async def _connection(self, client: _Client, dial: dict[str, Any]) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            socket = client.ws = await DiscordWebSocket.from_client(client, **dial)
        opened_at = time.monotonic()
        try:
            while True:
                await socket.poll_event()
        finally:
            if time.monotonic() - opened_at > SESSION_SECONDS:
                self._dialling.succeeded()
                self._starting.succeeded()
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await socket.close()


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
        return "Discord ended it; the next one reads back what is said meanwhile"
    return (
        f"the connection failed ({code or type(error).__name__}); "
        "if this lasts, check the network and api_url"
    )
