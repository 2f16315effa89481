"""The client of the public API, which is `lastword_client`'s over a transport straight to Redis."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any, Self

from cachetools import LRUCache
from pydantic import ValidationError

from lastword.settings import CATALOG, load_settings
from lastword_client import values
from lastword_client.client import BaseClient
from lastword_client.streams.pieces import Reasoning, Text, ToolStatus
from lastword_client.transport import RECURS, Channel, Sending, Transport, Written
from lastword_client.writing import AsyncTurn, AsyncTurnWriter
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import LIBRARY
from lastword_producer.writing.program_turn import NEEDS_AN_APPROVAL, ProgramEnding, ProgramTurn
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_producer.writing.timing import Timing
from lastword_shared import codec
from lastword_shared.codec import Json
from lastword_shared.errors import (
    InvalidInput,
    LastwordError,
    LimitExceeded,
    NotFound,
    SettingsError,
    Unavailable,
    describe_invalid,
)
from lastword_shared.model import events
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import VERSION, Final, Media, Tool
from lastword_shared.model.given_offers import read_offers
from lastword_shared.model.messages import File
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.migrations import require_current
from lastword_shared.store.turns.follow import Followers, position_of
from lastword_shared.tasks import until

REMEMBERED_QUESTIONS = 10_000

Turn = AsyncTurn
TurnWriter = AsyncTurnWriter


class DeadLetter(values.DeadLetter, LastwordError):
    """Delivery gave the turn up. It keeps its text, and can be replayed."""


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    """Its entry id in the stream."""
    turn: str
    attempt: int
    seq: int
    type: str
    """start, delta, reasoning, tool, segment, media, reset, waiting or final. Skip any other."""
    v: int = VERSION
    text: str = ""
    first: bool = False
    """True on the one event that brings the turn's first text."""
    tool: Tool | None = None
    media: Media | None = None
    final: Final | None = None
    prompt: str = ""
    """On an event of the type `decision`, it is the id of the prompt that was decided."""
    decision: Decision | None = None
    progress: str = ""
    """On a tool's event, what the running tool says of its work."""
    keep: int | None = None
    """On a reset that withdraws closed segments too, how many of them stay."""

    @classmethod
    def of(cls, event: events.Event) -> Self:
        return cls(**{f.name: getattr(event, f.name, f.default) for f in fields(cls)})  # type: ignore[arg-type]

    @classmethod
    def from_fields(cls, entry_id: str, fields: Mapping[str, str]) -> Self:
        """Reads an entry of a chat's stream. Raises ValueError for one that is no event."""
        return cls.of(events.read_event(entry_id, fields))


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
        raise SettingsError(describe_invalid(error, unknown="setting")) from None
    return Client(settings.model_copy(update={name: getattr(checked, name) for name in given}))


class _RedisChannel(Channel):
    def __init__(self, turn: ProgramTurn, programs: Programs) -> None:
        self.id, self.repeated, self._turn, self._programs = turn.id, turn.repeated, turn, programs

    @property
    def stopped(self) -> bool:  # type: ignore[override]
        return self._turn.stopped

    async def write(self, piece: Written) -> None:
        turn = self._turn
        match piece:
            case Text(delta, from_model):
                (turn.raw_text if from_model else turn.text)(delta)
            case Reasoning(delta):
                turn.reasoning(delta)
            case ToolStatus(name, state, call):
                turn.tool(Tool(call or name, name, state))
            case values.File(name, data, mime):
                await turn.file(File(name, data, mime))
            case values.Offers():
                turn.add_offers(read_offers(asdict(piece)))
            case _:
                (turn.segment if piece == "segment" else turn.reset)()

    async def wait_for_end(self) -> None:
        await self._turn.ended.wait()

    async def until_ended(self, work: Awaitable[None]) -> None:
        await until(self._turn.ended, work)

    async def catch_up(self) -> None:
        await self._programs.catch_up(self._turn)

    def check_open(self) -> None:
        self._turn.open_writer()

    def is_held_by_caller(self) -> bool:
        return asyncio.current_task() is self._turn.task and not self._turn.ending


class RedisTransport(Transport[Final, Event, Prompt, Decision]):
    """Runs the server's operations in this process."""

    file_type = File

    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self.store.routing.forget_agents()
        self.context = Context.of(self.store, CATALOG, LIBRARY)
        self._followers = Followers(self.store.shards)
        self._asked = LRUCache[str, str](REMEMBERED_QUESTIONS)
        """Each chat's last question, at whose turn a follower of that chat begins."""
        self._is_format_confirmed = False

    async def address(self, chat: str) -> Address:
        if not isinstance(chat, str):
            raise InvalidInput(
                f"a chat is named by a string such as 'telegram:1001', not {chat!r:.80}"
            )
        return Address.parse(await self.context.registry.find_chat(chat))

    async def confirm(self, seconds: float = BRIEFLY) -> None:
        """Checks the count of shards and the format, under either of which nobody else might see
        what is stored."""
        shards = self.store.shards
        if not shards.layout.is_confirmed:
            with suppress(Unavailable):  # It may lie on a primary that this chat does not need.
                await shards.layout.confirm(shards.count)
        if not self._is_format_confirmed:
            await retry_redis(lambda: require_current(self.store), seconds)
            self._is_format_confirmed = True

    async def call(self, operation: str, /, **arguments: Any) -> Json:
        await self.confirm()
        try:
            run = partial(OPERATIONS[operation].run, self.context, **arguments)
            # A wait for a decision goes on through any outage.
            reply = await (retry_redis(run) if operation == "get_prompt" else run())
        except NotFound:
            if operation != "stop_turn":
                raise
            return {"stopped": False}
        if operation == "ask":
            self._asked[arguments["chat"]] = reply["turn"]
        return reply

    @asynccontextmanager
    async def open(self, sending: Sending) -> AsyncIterator[Channel]:
        chat, programs = await self.address(sending.chat), self.context.programs
        await self.confirm()
        mentions = tuple(Person(each.id, each.name) for each in sending.mentions)
        timing = Timing(**sending.timing)
        options = SendOptions(
            sending.key, timing, sending.resume, sending.remember, sending.author, mentions
        )
        async with programs.turn(chat, options) as turn:
            yield (channel := _RedisChannel(turn, programs))
            cause = "its stream ended without a whole answer" if channel.status == "failed" else ""
            notice = NEEDS_AN_APPROVAL if channel.needs_approval else None
            turn.end(ProgramEnding(channel.status, notice, cause))

    async def delivered(self, turn: str) -> Final:
        if await retry_redis(lambda: self.store.schedule.recurs(turn)):
            raise InvalidInput(RECURS.format(turn))
        await self._followers.settled(turn)
        record = await self.context.programs.get(turn)
        if record.state == "dead":
            raise DeadLetter(turn, record.delivery.reason)
        return record.final or Final()

    async def follow(self, chat: str, after: str | None) -> AsyncGenerator[Event, None]:
        address = await self.address(chat)
        await self.confirm(math.inf)
        if after is None:
            asked = self._asked.get(chat)
            position = await retry_redis(lambda: self._followers.beginning(address, asked))
            if self._asked.get(chat) == asked:
                self._asked.pop(chat, None)
        else:
            position = position_of(str(after))
        while True:
            page, position = await self._followers.read(address, position)
            for event in page:
                yield Event.of(event)

    def read_prompt(self, fields: Json) -> Prompt:
        return codec.convert(Prompt, fields)

    def read_decision(self, fields: Json) -> Decision:
        return codec.convert(Decision, fields)

    def refusal(self, error: Exception) -> Exception:
        is_past_a_limit = isinstance(error, values.Refused) and error.code == "too_large"
        return (LimitExceeded if is_past_a_limit else InvalidInput)(str(error))

    async def close(self) -> None:
        if not self.store.shards.on_another_loop:  # Only the loop that uses it can end its turns.
            await self.context.programs.close()
            await self._followers.close()
            await self.store.close()


class Client(BaseClient[Final, Event, Prompt, Decision]):
    """Made by `connect()`. One serves any number of tasks and chats on its event loop."""

    _transport: RedisTransport

    def __init__(self, settings: Settings) -> None:
        super().__init__(RedisTransport(settings))

    async def __aenter__(self) -> Self:
        if self._transport.store.shards.is_closed:
            self._transport = RedisTransport(self._transport.store.settings)
        try:
            await self._transport.store.shards.check_access()
            with suppress(Unavailable):  # That is for each call to meet.
                await self._transport.confirm(0)
        except BaseException:
            await self.close()
            raise
        return self

    async def stop(self, chat: str) -> bool:
        """Stops the chat's oldest unfinished turn, as `/stop` does. False if there is none."""
        await self._transport.confirm()
        return await self._transport.context.programs.stop(await self._transport.address(chat))
