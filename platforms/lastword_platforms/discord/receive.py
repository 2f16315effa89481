"""One bot's way in: the gateway, and the history of what was said while nobody was connected.

The gateway takes no acknowledgement, and replays only within a session. But ids grow with time, so
one cursor says how far every channel is stored, and each new session reads back to it.
"""

import asyncio
import logging
from datetime import timedelta
from functools import partial

import discord
from discord.utils import time_snowflake, utcnow

from lastword_platforms.discord.gateway import Gateway, Listener
from lastword_platforms.discord.messages import Reader, fetching
from lastword_platforms.discord.settings import DiscordSettings
from lastword_shared.runtime.role import cancel, wait_for
from lastword_shared.seam.backoff import Backoff
from lastword_shared.seam.http import Http
from lastword_shared.seam.inbound import Edit, FetchFailed
from lastword_shared.seam.source import Inlet, Source

log = logging.getLogger(__name__)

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


class DiscordSource(Source):
    def __init__(self, name: str, account: DiscordSettings) -> None:
        self._name = name
        self._gateway = Gateway(name, account)
        self._downloads = Http(account.api_url)

    async def run(self, inlet: Inlet) -> None:
        try:
            await inlet.lead(partial(self._gateway.listen, partial(self._open_session, inlet)))
        finally:
            await self._downloads.close()

    async def _open_session(self, inlet: Inlet, client: discord.Client) -> Listener:
        cursors = await inlet.cursors()
        if _CURSOR not in cursors:  # a bot's first start answers nothing from the past
            cursors[_CURSOR] = str(time_snowflake(utcnow()))
            await inlet.save_cursor(_CURSOR, cursors[_CURSOR])
        return _Session(
            self._name, inlet, client, Reader(self._name, client, self._downloads), cursors
        )


class _Session(Listener):
    def __init__(
        self,
        name: str,
        inlet: Inlet,
        client: discord.Client,
        reader: Reader,
        cursors: dict[str, str],
    ) -> None:
        self._name, self._inlet, self._client, self._reader = name, inlet, client, reader
        self._since = max(int(cursors[_CURSOR]), time_snowflake(utcnow() - LOOK_BACK))
        self._direct_chats = {
            int(key.removeprefix(_DIRECT)): int(last)
            for key, last in cursors.items()
            if key.startswith(_DIRECT)
        }
        self._held: dict[int, list[discord.Message]] = {}
        """What came live in each channel whose history is still being read."""
        self._unsaved: list[tuple[discord.Message, asyncio.Future[bool] | None]] = []
        self._has_unsaved, self._has_all_servers = asyncio.Event(), asyncio.Event()
        self._turns_to_read = asyncio.Semaphore(CHANNELS_AT_ONCE)
        self._reading: list[asyncio.Task[None]] = []
        self._saving = asyncio.create_task(self._keep_cursors())

    def started(self) -> None:
        for chat in sorted(self._direct_chats, key=self._direct_chats.__getitem__, reverse=True):
            kind = discord.ChannelType.private
            self._catch_up(self._client.get_partial_messageable(chat, type=kind))

    def server_arrived(self, server: discord.Guild) -> None:
        channels: list[discord.TextChannel | discord.VoiceChannel | discord.Thread]
        channels = [*server.text_channels, *server.voice_channels, *server.threads]
        for channel in channels:
            if (channel.last_message_id or 0) > self._since:
                self._catch_up(channel)

    def has_all_servers(self) -> None:
        self._has_all_servers.set()

    def said(self, message: discord.Message) -> None:
        if (held := self._held.get(message.channel.id)) is not None:
            held.append(message)
        else:
            self._hand_in(message)

    def edited(self, message: discord.Message) -> None:
        # Discord also reports a change when a link unfolds, and then gives no time.
        if message.edited_at and (changed := self._reader.read(message)):
            self._inlet.hand_in(Edit(changed, message.edited_at.timestamp()))

    async def close(self) -> None:
        await cancel(self._saving, *self._reading)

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
        await wait_for(self._has_all_servers, SERVERS_SECONDS)
        newest = self._since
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
