"""What one session of the gateway hears, and what it reads back from before it began.

The gateway takes no acknowledgement, and replays only within a session. But ids grow with time, so
one cursor says how far every channel is stored, and each new session reads back to it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import discord
from discord.http import HTTPClient, Route
from discord.utils import snowflake_time, time_snowflake, utcnow

from lastword_shared.codec import Json
from lastword_shared.platform.http import Http, connector, proxy_for
from lastword_shared.platform.inbound import Edit, FetchFailed, Inbound, Message
from lastword_shared.platform.source import Inlet, until_stored
from lastword_shared.tasks import Backoff, cancel, wait_for
from . import DiscordSettings
from .messages import DiscordReader, Presses, fetching

log = logging.getLogger(__name__)
T = TypeVar("T")

# The gateway's voice half is never used, so nobody need be told to install its libraries.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Api(HTTPClient):
    """Calls `api_url`, where discord.py has one address for the whole process."""

    def __init__(self, account: DiscordSettings) -> None:
        proxy = proxy_for(account.api_url, account.guard)
        super().__init__(asyncio.get_running_loop(), connector(account.guard), proxy=proxy)
        self._api_url = account.api_url

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._api_url + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)


class GatewayClient(discord.Client):
    """Speaks the gateway's protocol, and keeps track of servers and threads. All uses of
    discord.py's private parts are in this class, and its version is pinned for their sake."""

    listener: Callable[[str, tuple[Any, ...]], None]
    """Takes the name and the arguments of each event, before the next one is read."""

    def __init__(self, account: DiscordSettings, intents: discord.Intents) -> None:
        super().__init__(intents=intents, max_messages=None, guild_ready_timeout=0.1)
        self.http = self._connection.http = _Api(account)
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


LOOK_BACK = timedelta(hours=24)
PAGE_MESSAGES = 100
SOONEST_ARCHIVING = timedelta(hours=1)
"""Discord archives a quiet thread by itself after this long at the earliest."""
CHANNELS_AT_ONCE = 3
TRIES = 4
DIRECT_CHATS = 200
"""A bot cannot list its direct chats, so it remembers this many of the latest."""
SERVERS_SECONDS = 30
"""How long the cursor waits for a server that Discord has announced, and not yet described."""

_CURSOR = "stored"
_DIRECT = "direct:"

DiscordChannel = (
    discord.TextChannel | discord.VoiceChannel | discord.Thread | discord.PartialMessageable
)


class Session:
    def __init__(self, name: str, inlet: Inlet, client: GatewayClient, http: Http) -> None:
        self._name, self._inlet, self._client = name, inlet, client
        self._reader, self._presses = DiscordReader(name, client, http), Presses(name, http)
        self._since = 0
        self._direct_chats: dict[int, int] = {}
        """The id of the latest question in each."""
        self._awaited_servers: set[int] = set()
        self._held: dict[int, list[Json]] = {}
        """What came live in each channel whose history is still being read."""
        self._unsaved: list[tuple[int, Message | None, asyncio.Future[bool] | None]] = []
        self._has_unsaved, self._has_all_servers = asyncio.Event(), asyncio.Event()
        self._turns_to_read = asyncio.Semaphore(CHANNELS_AT_ONCE)
        self._reading: list[asyncio.Task[None]] = []
        self._saving: asyncio.Task[None]
        self._parsing: asyncio.Task[None]

    async def __aenter__(self) -> None:
        cursors = await self._inlet.cursors()
        if _CURSOR not in cursors:  # a bot's first start answers nothing from the past
            cursors[_CURSOR] = str(time_snowflake(utcnow()))
            await self._inlet.save_cursor(_CURSOR, cursors[_CURSOR])
        self._since = max(int(cursors[_CURSOR]), time_snowflake(utcnow() - LOOK_BACK))
        for name, latest in cursors.items():
            if name.startswith(_DIRECT):
                self._direct_chats[int(name.removeprefix(_DIRECT))] = int(latest)
        self._saving = asyncio.create_task(self._keep_cursors())
        self._parsing = asyncio.create_task(self._offer_parser())

    async def __aexit__(self, *error: object) -> None:
        await cancel(self._saving, self._parsing, *self._reading)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "connect", ():
                self._awaited_servers = {server.id for server in self._client.guilds}
                chats, kind = self._direct_chats, discord.ChannelType.private
                for chat in sorted(chats, key=chats.__getitem__, reverse=True):
                    self._catch_up(self._client.get_partial_messageable(chat, type=kind))
            case "guild_available" | "guild_join" | "ready", _:
                self._catch_up_on_servers()
            case "message", (fields,):
                # discord.py announces a server only after a pause, in which it may be heard from.
                self._catch_up_on_servers()
                if (held := self._held.get(int(fields["channel_id"]))) is not None:
                    held.append(fields)
                else:
                    self._hand_in(fields)
            # Discord also reports a change when a link unfolds, and then gives no time.
            case "raw_message_edit", (change,) if change.message.edited_at:
                if edit := self._read_edit(change.data):
                    self._inlet.hand_in(edit)
            case "raw_message_delete", (gone,):
                self._delete(gone.channel_id, gone.message_id)
            case "raw_bulk_message_delete", (gone,):
                for message_id in gone.message_ids:
                    self._delete(gone.channel_id, message_id)
            case "interaction", (interaction,):
                if press := self._presses.read(interaction):
                    self._inlet.hand_in(press)

    def _delete(self, channel: int, message_id: int) -> None:
        fields = {"channel_id": str(channel), "id": str(message_id)}
        self._inlet.hand_in(self._reader.deletion(fields))

    def _catch_up_on_servers(self) -> None:
        """A server that invites the bot during the session has no questions from before."""
        for server in map(self._client.get_guild, list(self._awaited_servers)):
            if server and not server.unavailable:
                self._awaited_servers.remove(server.id)
                channels: list[discord.TextChannel | discord.VoiceChannel | discord.Thread]
                channels = [*server.text_channels, *server.voice_channels, *server.threads]
                for channel in channels:
                    if (channel.last_message_id or 0) > self._since:
                        self._catch_up(channel)
                if utcnow() - snowflake_time(self._since) > SOONEST_ARCHIVING:
                    parents: list[discord.TextChannel | discord.ForumChannel]
                    parents = [*server.text_channels, *server.forums]
                    for parent in parents:
                        self._reading.append(asyncio.create_task(self._read_archive(parent)))
        if not self._awaited_servers:
            self._has_all_servers.set()

    async def _offer_parser(self) -> None:
        """A message is read with what is known of its server."""

        async def parse(payload: Json) -> Inbound | None:
            if "edit" in payload:
                return self._read_edit(payload["edit"])
            if "deletion" in payload:
                return self._reader.deletion(payload["deletion"])
            return self._read(payload["message"])

        await wait_for(self._has_all_servers, SERVERS_SECONDS)
        with self._inlet.parsing(parse):
            await asyncio.Future()

    def _read(self, fields: Json, channel: DiscordChannel | None = None) -> Message | None:
        message = self._reader.read(self._client.message_from(fields, channel))
        return message and replace(message, payload={"message": fields})

    def _read_edit(self, fields: Json) -> Edit | None:
        said = self._client.message_from(fields)
        if not (said.edited_at and (message := self._reader.read(said))):
            return None
        return Edit(replace(message, payload={"edit": fields}), said.edited_at.timestamp())

    def _hand_in(
        self, fields: Json, channel: DiscordChannel | None = None
    ) -> asyncio.Future[bool] | None:
        """With `channel` it is from the history, so its sender may have been erased since."""
        try:
            message = self._read(fields, channel)
        except Exception as error:  # Its text may quote the message.
            log.error(
                "%s: skipped a message that cannot be read (%s)", self._name, type(error).__name__
            )
            return None
        if message and channel:
            message = replace(message, heard_at=min(message.heard_at, message.sent_at))
        stored = self._inlet.hand_in(message) if message else None
        if not self._saving.done():
            self._unsaved.append((int(fields["id"]), message, stored))
            self._has_unsaved.set()
        return stored

    def _catch_up(self, channel: DiscordChannel) -> None:
        self._held[channel.id] = []
        self._reading.append(asyncio.create_task(self._read_back(channel)))

    async def _read_back(self, channel: DiscordChannel) -> None:
        """Hands in the history a page at a time, and then what came live meanwhile."""
        server, after = {"guild_id": str(channel.guild.id)} if channel.guild else {}, self._since
        fetch = partial(self._client.http.logs_from, channel.id, PAGE_MESSAGES)
        async with self._turns_to_read:
            while True:
                page, stored = await self._insist(channel.id, partial(fetch, after=after)), []
                for fields in sorted(page, key=lambda fields: int(fields["id"])):
                    after = int(fields["id"])
                    stored.append(self._hand_in({**fields, **server}, channel))
                if len(page) < PAGE_MESSAGES:
                    break
                await asyncio.gather(*filter(None, stored))
        for held in self._held.pop(channel.id, ()):
            if int(held["id"]) > after:
                self._hand_in(held)

    async def _read_archive(self, parent: discord.TextChannel | discord.ForumChannel) -> None:
        """A server's description lacks the threads that were archived during the gap."""

        async def archived_since() -> list[discord.Thread]:
            threads = []
            async for thread in parent.archived_threads(limit=None):
                if thread.archive_timestamp < snowflake_time(self._since):
                    break
                threads.append(thread)
            return threads

        async with self._turns_to_read:
            threads = await self._insist(parent.id, archived_since)
        for thread in threads:
            if (thread.last_message_id or 0) > self._since and thread.id not in self._held:
                self._held[thread.id] = []
                await self._read_back(thread)

    async def _insist(self, channel: int, fetch: Callable[[], Awaitable[list[T]]]) -> list[T]:
        backoff = Backoff(f"{self._name}: reading back channel {channel}")
        for _ in range(TRIES):
            try:
                with fetching():
                    return await fetch()
            except FetchFailed as error:
                if error.status in (403, 404):  # the bot is not meant to see the channel
                    return []
                await backoff.failed(str(error))
            except Exception as error:  # discord.py trips over a payload that it does not expect
                await backoff.failed(type(error).__name__)
        self._saving.cancel()  # the cursor stays, so that the next session tries again
        return []

    async def _keep_cursors(self) -> None:
        """Moves the cursor past a message only once it, and all before it, are stored."""
        newest = self._since
        await self._has_unsaved.wait()
        await wait_for(self._has_all_servers, SERVERS_SECONDS)
        while await self._has_unsaved.wait():
            if self._reading:
                await asyncio.wait(self._reading)
            self._has_unsaved.clear()
            batch, self._unsaved = self._unsaved, []
            for _, message, stored in batch:
                if message and stored:
                    await until_stored(self._inlet, message, stored)
                    if message.place.kind == "direct":
                        await self._remember_direct_chat(message)
            if (latest := max((number for number, *_ in batch), default=0)) > newest:
                await self._inlet.save_cursor(_CURSOR, str(newest := latest))

    async def _remember_direct_chat(self, message: Message) -> None:
        if not await self._inlet.allows(message.sender.id):
            return
        chats = self._direct_chats
        chats[int(message.chat.chat)] = int(message.id)
        await self._inlet.save_cursor(_DIRECT + message.chat.chat, message.id)
        if len(chats) > DIRECT_CHATS:
            del chats[oldest := min(chats, key=chats.__getitem__)]
            await self._inlet.save_cursor(f"{_DIRECT}{oldest}", None)
