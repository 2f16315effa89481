"""The stored count of shards. A process with another count would see none of the fleet's chats."""

from dataclasses import dataclass
from typing import Any

from lastword_shared.errors import SettingsError
from lastword_shared.store.connect import Forbidden
from lastword_shared.store.keys import Keys
from lastword_shared.store.server import Route, Server

_ELSEWHERE = " elsewhere"


@dataclass(frozen=True, slots=True)
class Move:
    """This is stored in the place of a count while `lastword reshard` is at work."""

    before: int | None
    after: int | None
    is_in_place: bool
    """Otherwise the keys come from another Redis, of which `before` is the count."""

    def __str__(self) -> str:
        return f"{self.before or 0}{'' if self.is_in_place else _ELSEWHERE} to {self.after or 0}"


class Layout:
    def __init__(self, route: Route, key: Keys) -> None:
        self.is_confirmed = False
        self.is_in_doubt = False
        """It is true from a failed try to confirm the count until one succeeds."""
        self.is_kept = True
        """A terminal's private prefix keeps no count, since all of its keys have to expire."""
        self._route, self._key = route, key

    @property
    def server(self) -> Server:
        return self._route.server

    async def read(self) -> int | Move | None:
        """Returns None where nothing has ever run with shards."""
        if (stored := await self._command("GET", self._key("shards"))) is None:
            return None
        before, _, after = stored.partition(" to ")
        count = int(before.removesuffix(_ELSEWHERE))
        return Move(count or None, int(after), _ELSEWHERE not in before) if after else count

    async def write(self, value: int | Move | None) -> None:
        await self._command("SET", self._key("shards"), str(value))

    async def confirm(self, count: int | None) -> None:
        """Raises unless the deployment has this count. A new deployment is given it."""
        self.is_in_doubt = not self.is_confirmed
        stored = await self.read()
        if stored is None and count and self.is_kept:
            if await self.has_plain_chats():
                raise SettingsError(
                    "this deployment has no shards yet: stop its roles and run `lastword reshard` "
                    "to move its chats onto them, or unset LASTWORD_SHARDS"
                )
            await self._command("SET", self._key("shards"), count, "NX")
            stored = await self.read()
        if isinstance(stored, Move):
            raise SettingsError(
                "this deployment is being moved onto shards: wait for `lastword reshard` to end, "
                "or run it again if it was interrupted"
            )
        if stored is not None and stored != count:
            raise SettingsError(
                f"this deployment has {stored} shards, and this process is set to "
                f"{count or 'none'}: set LASTWORD_SHARDS={stored} (in a program, give connect() "
                f"shards={stored}), or change their number with `lastword reshard`"
            )
        self.is_confirmed, self.is_in_doubt = True, False

    async def has_plain_chats(self) -> bool:
        """A user who may not SCAN, which is optional, goes without this check."""
        cursor, pattern = 0, self._key("turns", "*")
        while True:
            try:
                cursor, keys = await self._command("SCAN", cursor, "MATCH", pattern, "COUNT", 2000)
            except Forbidden:
                return False
            if keys or not int(cursor):
                return bool(keys)

    async def _command(self, *words: Any) -> Any:
        return await self._route.send(words, alone=False)
