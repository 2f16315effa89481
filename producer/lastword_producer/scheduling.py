"""A time as a caller gives it, and an answer that is written for that time."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from lastword_producer.writer import Writer
from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.settings import Limits
from lastword_shared.store import Store
from lastword_shared.store.outage import briefly
from lastword_shared.store.records import Closing
from lastword_shared.store.turns import Attempt

_EXAMPLE = "2030-01-31T09:00+01:00 or 2030-01-31T08:00Z"
# A plus that was not escaped in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


def unix_time(at: datetime | str, limits: Limits) -> float:
    """A time that has passed is allowed, since a job that is retried may come late."""
    if isinstance(at, str):
        with suppress(ValueError):
            at = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", at.strip().upper()[:64]))
    if not isinstance(at, datetime):
        raise InvalidInput(f"{at!r:.60} is not a time: write it as in {_EXAMPLE}")
    if at.utcoffset() is None:
        raise InvalidInput(
            f"the time {at.isoformat()} has no zone: give its offset from UTC, as in {_EXAMPLE}"
        )
    if at.timestamp() > time.time() + limits.schedule_days * 86_400:
        raise LimitExceeded(f"a time may be {limits.schedule_days:,} days ahead")
    return max(at.timestamp(), 0)


@dataclass
class _Unpublished:
    """An outlet that carries nothing."""

    store: Store
    limits: Limits
    threshold: int = 0

    def has_news(self, writer: Writer, urgent: bool) -> None:
        pass

    def forget(self, writer: Writer) -> None:
        pass


class Draft(Writer):
    """It stays in memory while it is written, and is scheduled whole or not at all."""

    def __init__(
        self, store: Store, limits: Limits, chat: Address, turn: str, at: float, remember: bool
    ) -> None:
        super().__init__(
            _Unpublished(store, limits), Attempt(turn, 0, shard=store.shards.of_chat(chat).shard)
        )
        self._schedule = partial(store.schedule.add_answer, chat, turn, at, remember=remember)
        self._data: dict[str, bytes] = {}

    async def store_file(self, ref: str, data: bytes) -> None:
        self._data[ref] = data

    async def finish(self, closing: Closing, fields: Mapping[str, str] | None = None) -> None:
        self.leave()
        files = {m.ref: File(m.name, self._data[m.ref], m.mime) for m in closing.final.media}
        await briefly(lambda: self._schedule(closing.final, files))
