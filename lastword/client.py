"""The client of the public API."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Self

from pydantic import ValidationError

from lastword.event import Event
from lastword.pieces import copy_stream, open_source
from lastword.prompts import Prompting
from lastword.settings import load_settings
from lastword.turn import Turn, TurnWriter, checked_text
from lastword_client.streams import Stream
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_shared.errors import InvalidInput, SettingsError
from lastword_shared.model.address import Address
from lastword_shared.redis.outage import patiently
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.intake.schedule import Scheduled
from lastword_shared.store.turns.follow import Followers, position_of
from lastword_shared.tasks import until

REMEMBERED_QUESTIONS = 10_000


def connect(
    redis_url: str | None = None,
    *,
    prefix: str | None = None,
    limits: Mapping[str, float] | None = None,
    shards: int | None = None,
) -> "Client":
    """A client, for `async with`.

    With no URL it reads the settings as the commands do, and if they name no Redis it uses that
    of a `lastword up` on this machine. With a URL it reads nothing.
    """
    if redis_url is None:
        from lastword.local.own_redis import joining_redis

        settings = joining_redis(load_settings())
    else:
        settings = Settings()
    given = {
        "redis_url": settings.redis_url if redis_url is None else redis_url,
        "prefix": settings.prefix if prefix is None else prefix,
        "shards": settings.shards if shards is None else shards,
        "limits": settings.limits.model_dump() | dict(limits or {}),
    }
    try:
        checked = Settings.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        name, problem = ".".join(map(str, first["loc"])), first["msg"]
        raise SettingsError(f"{name}: {problem.removeprefix('Value error, ')}") from None
    return Client(settings.model_copy(update={name: getattr(checked, name) for name in given}))


class Client(Prompting):
    """Made by `connect()`. One serves any number of tasks and chats on its event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._asked: dict[Address, str] = {}
        self._open()

    def _open(self) -> None:
        self._store = Store(self._settings)
        self._store.routing.forget_agents()
        self._programs = Programs(self._store, self._settings)
        self._followers = Followers(self._store.shards)

    async def __aenter__(self) -> Self:
        if self._store.shards.is_closed:
            self._open()
        try:
            await self._store.shards.check_access()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Turns that are being written end as interrupted, and other calls as `Unavailable`."""
        if self._store.shards.on_another_loop:
            return  # Only the loop that uses the client can end its turns.
        await self._programs.close()
        await self._followers.close()
        await self._store.close()

    async def deliver(
        self,
        chat: str,
        stream: Stream,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> TurnWriter:
        """Streams an answer into a chat, and returns once all of it is safe in Redis.

        A stream that is not read to its end is closed: after a stop, an error or a repeated key.
        """
        sending = SendOptions(key, at, resume, remember)
        async with open_source(stream) as source:
            await self._confirm_shards()
            async with self._programs.turn(_address(chat), sending) as turn:
                if not turn.repeated:
                    await until(turn.ended, copy_stream(source, turn))
        return TurnWriter(turn, chat, self._programs, self._followers)

    @asynccontextmanager
    async def turn(
        self,
        chat: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> AsyncIterator[TurnWriter]:
        """A turn to write piece by piece. It ends with the block, as interrupted if that raises.

        With `at` it is scheduled. With `resume`, an interrupted turn waits to be written again
        under the same key. Without `remember`, the chat's agent does not learn of it.
        """
        await self._confirm_shards()
        async with self._programs.turn(
            _address(chat), SendOptions(key, at, resume, remember)
        ) as turn:
            yield TurnWriter(turn, chat, self._programs, self._followers)

    async def ask(
        self, chat: str, text: str, *, key: str | None = None, at: datetime | str | None = None
    ) -> Turn:
        """Puts a question to the chat's agent, and returns the turn that will answer it."""
        address = _address(chat)
        await self._confirm_shards()
        turn = await self._programs.ask(address, checked_text(text), key, at)
        self._asked.pop(address, None)
        self._asked[address] = turn
        if len(self._asked) > REMEMBERED_QUESTIONS:
            del self._asked[next(iter(self._asked))]
        return Turn(turn, chat, self._programs, self._followers)

    async def follow(self, chat: str, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        """Yields a chat's events, without end, from the one after the id `after`.

        By default it begins with the chat's latest turn, or with an earlier one that is
        unfinished or that answers this client's last `ask` since it last followed the chat.
        """
        address = _address(chat)
        await self._confirm_shards()
        if after is None:
            asked = self._asked.get(address)
            position = await patiently(lambda: self._followers.beginning(address, asked))
            if self._asked.get(address) == asked:
                self._asked.pop(address, None)
        else:
            position = position_of(str(after))
        while True:
            events, position = await self._followers.read(address, position)
            for event in events:
                yield Event.of(event)

    async def scheduled(self, chat: str | None = None, *, limit: int = 100) -> list[Scheduled]:
        """The turns that wait for their time, in one chat or in all, soonest first."""
        turns, _ = await self._programs.scheduled(None if chat is None else _address(chat), limit)
        return turns

    async def cancel(self, turn: str) -> bool:
        """Erases a scheduled turn, by its id. False if no such turn waits for its time."""
        return await self._programs.cancel(checked_text(turn))

    async def stop(self, chat: str) -> bool:
        """Stops the chat's oldest unfinished turn, as `/stop` does. False if there is none."""
        return await self._programs.stop(_address(chat))


def _address(chat: str) -> Address:
    if not isinstance(chat, str):
        raise InvalidInput(f"a chat is named by a string such as 'telegram:1001', not {chat!r:.80}")
    return Address.parse(chat)
