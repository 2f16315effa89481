"""One bot's way in: the gateway, to which one replica at a time is connected.

The loop that reconnects is ours, because discord.py's `Client.connect` dials a built-in host
whatever `api_url` says, redials a closed socket with no pause, and can wait a quarter of an hour
after a network error.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import Route
from yarl import URL

from lastword_shared import clock
from lastword_shared.platform.http import Http
from lastword_shared.platform.source import Inlet, Source
from lastword_shared.tasks import Backoff
from . import DiscordSettings
from .session import GatewayClient, Session

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30
CLOSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 8
SESSION_SECONDS = 90
"""Discord resets the token of a bot that starts over 1,000 sessions a day, or one in 86 s."""

_BAD_TOKEN, _NEEDS_SHARDS, _INTENT_NOT_ALLOWED = 4004, 4011, 4014


class DiscordSource(Source):
    def __init__(self, name: str, account: DiscordSettings) -> None:
        self._name, self._account = name, account
        self._intents = discord.Intents(guilds=True, messages=True, message_content=True)
        self._dialling = Backoff(f"{name}: the gateway", LONGEST_PAUSE_SECONDS)
        self._starting = Backoff(f"{name}: the session", SESSION_SECONDS)
        self._http = Http(account.api_url, guard=account.guard)

    async def run(self, inlet: Inlet) -> None:
        async with self._http:
            await inlet.lead(partial(self._listen, inlet))

    async def _listen(self, inlet: Inlet) -> None:
        while True:
            client = GatewayClient(self._account, self._intents)
            session = Session(self._name, inlet, client, self._http)
            client.listener = session.hear
            try:
                async with client, session:
                    await self._stay_connected(client)
            except Exception as error:
                if _close_code(error) == _INTENT_NOT_ALLOWED:
                    self._intents.message_content = False
                was_heard = client.ws is not None or isinstance(error, discord.LoginFailure)
                await (self._starting if was_heard else self._dialling).failed(_explain(error))

    async def _stay_connected(self, client: GatewayClient) -> None:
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

    async def _connection(self, client: GatewayClient, dial: dict[str, Any]) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            socket = client.ws = await DiscordWebSocket.from_client(client, **dial)
        opened_at = clock.monotonic()
        try:
            while True:
                await socket.poll_event()
        finally:
            if clock.monotonic() - opened_at > SESSION_SECONDS:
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
