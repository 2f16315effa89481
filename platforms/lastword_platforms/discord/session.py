"""What one session of the gateway hears, and what it reads back from before it began.

The gateway takes no acknowledgement, and replays only within a session. But ids grow with time, so
one cursor says how far every channel is stored, and each new session reads back to it.
"""

import asyncio
from datetime import timedelta
from typing import Any

import discord
from discord.utils import time_snowflake, utcnow

from lastword_platforms.discord.messages import Reader, fetching
from lastword_platforms.discord.presses import Presses
from lastword_shared.runtime.role import cancel, wait_for
from lastword_shared.seam.backoff import Backoff
from lastword_shared.seam.http import Http
from lastword_shared.seam.inbound import Edit, FetchFailed
from lastword_shared.seam.source import Inlet

LOOK_BACK = timedelta(hours=24)
MESSAGES_PER_CHANNEL = 300
CHANNELS_AT_ONCE = 3
TRIES = 4
DIRECT_CHATS = 200
"""A bot cannot list its direct chats, so it remembers this many of the latest."""
SERVERS_SECONDS = 30
"""How long the cursor waits for a server that Discord has announced, and not yet described."""

_CURSOR = "stored"
_DIRECT = "direct:"

Channel = discord.TextChannel | discord.VoiceChannel | discord.Thread | discord.PartialMessageable


class Session:
    def __init__(self, name: str, inlet: Inlet, client: discord.Client, http: Http) -> None:
        self._name, self._inlet, self._client = name, inlet, client
        self._reader, self._presses = Reader(name, client, http), Presses(name, http)
        self._since = 0
        self._direct_chats: dict[int, int] = {}
        """The id of the latest question in each."""
        self._awaited_servers: set[int] = set()
        self._held: dict[int, list[discord.Message]] = {}
        """What came live in each channel whose history is still being read."""
        self._unsaved: list[tuple[discord.Message, asyncio.Future[bool] | None]] = []
        self._has_unsaved, self._has_all_servers = asyncio.Event(), asyncio.Event()
        self._turns_to_read = asyncio.Semaphore(CHANNELS_AT_ONCE)
        self._reading: list[asyncio.Task[None]] = []
        self._saving: asyncio.Task[None]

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

    async def __aexit__(self, *error: object) -> None:
        await cancel(self._saving, *self._reading)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "connect", ():
                self._awaited_servers = {server.id for server in self._client.guilds}
                chats, kind = self._direct_chats, discord.ChannelType.private
                for chat in sorted(chats, key=chats.__getitem__, reverse=True):
                    self._catch_up(self._client.get_partial_messageable(chat, type=kind))
            case "guild_available" | "guild_join" | "ready", _:
                self._catch_up_on_servers()
            case "message", (message,):
                # discord.py announces a server only after a pause, in which it may be heard from.
                self._catch_up_on_servers()
                if message.channel.id in self._held:
                    self._held[message.channel.id].append(message)
                else:
                    self._hand_in(message)
            # Discord also reports a change when a link unfolds, and then gives no time.
            case "raw_message_edit", (change,) if change.message.edited_at:
                if edited := self._reader.read(change.message):
                    self._inlet.hand_in(Edit(edited, change.message.edited_at.timestamp()))
            case "interaction", (interaction,):
                if press := self._presses.read(interaction):
                    self._inlet.hand_in(press)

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
        if not self._awaited_servers:
            self._has_all_servers.set()

    def _hand_in(self, message: discord.Message) -> asyncio.Future[bool] | None:
        read = self._reader.read(message)
        stored = self._inlet.hand_in(read) if read else None
        if not self._saving.done():
            self._unsaved.append((message, stored))
            self._has_unsaved.set()
        return stored

    def _catch_up(self, channel: Channel) -> None:
        self._held[channel.id] = []
        self._reading.append(asyncio.create_task(self._read_back(channel)))

    async def _read_back(self, channel: Channel) -> None:
        async with self._turns_to_read:
            missed = await self._history(channel)
            heard = {each.id: each for each in (*missed, *self._held.pop(channel.id))}
            stored = [self._hand_in(heard[number]) for number in sorted(heard)]
            await asyncio.gather(*filter(None, stored))

    async def _history(self, channel: Channel) -> list[discord.Message]:
        """Of more messages than are read, the latest are kept."""
        backoff = Backoff(f"{self._name}: reading back channel {channel.id}")
        after = discord.Object(self._since)
        for _ in range(TRIES):
            try:
                with fetching():
                    pages = channel.history(
                        limit=MESSAGES_PER_CHANNEL, after=after, oldest_first=False
                    )
                    return [each async for each in pages]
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
            await asyncio.gather(*self._reading)
            self._has_unsaved.clear()
            batch, self._unsaved = self._unsaved, []
            if not all(await asyncio.gather(*(stored for _, stored in batch if stored))):
                return  # one was left out, so the next session must read it back
            for message, stored in batch:
                if stored and message.channel.type is discord.ChannelType.private:
                    await self._remember_direct_chat(message)
            if (latest := max((message.id for message, _ in batch), default=0)) > newest:
                await self._inlet.save_cursor(_CURSOR, str(newest := latest))

    async def _remember_direct_chat(self, message: discord.Message) -> None:
        if not await self._inlet.allows(str(message.author.id)):
            return
        chats = self._direct_chats
        chats[message.channel.id] = message.id
        await self._inlet.save_cursor(f"{_DIRECT}{message.channel.id}", str(message.id))
        if len(chats) > DIRECT_CHATS:
            del chats[oldest := min(chats, key=chats.__getitem__)]
            await self._inlet.save_cursor(f"{_DIRECT}{oldest}", None)
