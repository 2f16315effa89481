"""`lastword reshard`, which works on two deployments and so is no operation of one."""

from contextlib import aclosing

from pydantic import SecretStr, TypeAdapter, ValidationError

from lastword_producer.operations.reports import Report, counted
from lastword_shared.errors import InvalidInput, SettingsError, Unavailable, describe_invalid
from lastword_shared.redis.outage import LoginRefused, WrongKind
from lastword_shared.redis.resharding import (
    Resharding,
    has_any_turn,
    is_same_redis,
    list_some_turns,
)
from lastword_shared.redis.shards import Move, Shards
from lastword_shared.settings import Settings
from lastword_shared.settings.fields import RedisUrl
from lastword_shared.store.fleet.workers import Fleet
from lastword_shared.store.journal.journal import Journal
from lastword_shared.store.migrations import is_current


def checked_url(text: str) -> str:
    try:
        url: SecretStr = TypeAdapter(RedisUrl).validate_python(text.strip())
    except ValidationError as error:  # Its own text would quote the password.
        raise InvalidInput(describe_invalid(error, "--from").replace(":", "", 1)) from None
    return url.get_secret_value()


async def move_onto_shards(settings: Settings, url: str, source_url: str) -> Report:
    """Moves the deployment at `source_url` onto the shards that the settings name, at `url`."""
    if not (count := settings.shard_count):
        raise InvalidInput("set LASTWORD_SHARDS to the number of shards, or name a Cluster")
    shards = counted(count, "shard")

    def open_shards(url: str, count: int | None) -> aclosing[Shards]:
        return aclosing(Shards(url, settings.prefix, settings.retention_seconds, count))

    async with open_shards(url, count) as target, open_shards(source_url, count) as unknown:
        stored = await _read_layout(target, "LASTWORD_REDIS_URL")
        before = await _read_layout(unknown, "--from")
        is_in_place = await is_same_redis(target, unknown)
        if isinstance(stored, Move):
            _check_it_continues(stored, count, is_in_place)
        if isinstance(before, Move) and not is_in_place:
            raise InvalidInput("the old Redis is in the middle of a move: finish that one first")
        before = before.before if isinstance(before, Move) else before
        async with open_shards(source_url, before) as source:
            is_done = stored == count if is_in_place else await _has_arrived(source, target, stored)
            if is_done:
                summary = f"The deployment already has {shards}, so nothing was moved."
                return {"shards": count, "moved": {}, "summary": summary}
            await is_current(source)  # This raises for a newer format, whose keys may be others.
            for each in (source, target):
                if workers := await Fleet(each).workers():
                    raise InvalidInput(
                        f"stop every role first, and wait 5 s: {', '.join(workers)} still running"
                    )
            if behind := [s.name for s in await Journal(source).list_sinks() if s.behind_seconds]:
                raise InvalidInput(
                    f"the journal is not moved, and {', '.join(behind)} has yet to read it: run "
                    "`lastword watchdog` with the old settings until `lastword status` shows no "
                    "sink behind"
                )
            resharding = Resharding(source, target, is_in_place)
            await resharding.run()
    moved = resharding.moved
    summary = (
        f"Moved {counted(moved['turns'], 'chat')} and {counted(moved['turn'], 'turn')} "
        f"onto {shards}."
    )
    return {"shards": count, "moved": dict(moved), "summary": summary}


async def _read_layout(shards: Shards, setting: str) -> int | Move | None:
    """This is the first use of each Redis, so an error says which of the two it is about."""
    try:
        await shards.check_kind()
        return await shards.layout.read()
    except (LoginRefused, WrongKind) as error:
        raise SettingsError(f"{setting}: {error}") from None
    except Unavailable as error:
        raise Unavailable(f"{setting}: {error}") from None


def _check_it_continues(begun: Move, count: int, is_in_place: bool) -> None:
    """Any other move would pass for the end of that one, and leave the rest of its keys behind."""
    if (begun.after, begun.is_in_place) != (count, is_in_place):
        source = "no --from" if begun.is_in_place else "the same --from"
        raise InvalidInput(
            f"finish the move that was begun, with LASTWORD_SHARDS={begun.after} and {source}"
        )


async def _has_arrived(source: Shards, target: Shards, stored: int | Move | None) -> bool:
    """Raises if the new Redis has a deployment of its own, since two cannot be merged."""
    if isinstance(stored, Move):
        return False
    if stored and stored != target.count:
        raise InvalidInput(f"the new Redis already has a deployment with {stored} shards")
    if not (await list_some_turns(target) if stored else await target.layout.has_plain_chats()):
        return False
    turns = await list_some_turns(source)
    if stored and (not turns or await has_any_turn(target, turns)):
        return True
    raise InvalidInput(
        "nothing was moved, since the new Redis already has other chats under this prefix: "
        "move into one in which no role has run"
    )
