"""discord.py's client, which speaks the gateway's protocol and keeps track of servers and threads.

This module and `receive` use some of its private parts, so its version is pinned.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import discord
from discord.http import HTTPClient, Route

from lastword_shared.seam.proxy import proxy_for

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


class Client(discord.Client):
    listener: Callable[[str, tuple[Any, ...]], None]
    """Takes the name and the arguments of each event, before the next one is read."""

    def __init__(self, api_url: str, intents: discord.Intents) -> None:
        super().__init__(intents=intents, max_messages=None, guild_ready_timeout=0.1)
        self.http = self._connection.http = _Api(api_url)
        # An interaction stays JSON, since discord.py's own class would answer at a built-in host.
        self._connection.parsers["INTERACTION_CREATE"] = partial(self.dispatch, "interaction")
        # So does a message, since ingress may have to store it as it came.
        self._connection.parsers["MESSAGE_CREATE"] = partial(self.dispatch, "message")

    def message_from(self, fields: Any, channel: Any = None) -> discord.Message:
        channel = channel or self._connection._get_guild_channel(fields)[0]
        return self._connection.create_message(channel=channel, data=fields)

    def dispatch(self, event: str, /, *arguments: Any, **options: Any) -> None:
        """The stock method would start a task for each event, and so lose their order."""
        self.listener(event, arguments)
