"""The bot joins a room only when an allowed person invites it."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from lastword_platforms.matrix.client import CallFailed, Homeserver, patiently, room_path
from lastword_platforms.matrix.ids import chat_of
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.people import Person
from lastword_shared.seam.inbound import FetchFailed
from lastword_shared.seam.source import Inlet

log = logging.getLogger(__name__)

CURSOR_PREFIX = "invited:"
"""A sync tells of an invitation once, so it is kept as a cursor until it has been answered."""

_REFUSAL = (
    "You are not on this bot's list of users. Its owner can add you to allowed_users or, "
    "if you were denied, use `lastword allow`."
)


@dataclass(frozen=True)
class Invitations:
    server: Homeserver
    inlet: Inlet
    account: str

    async def remember(self, room: str, inviter: str) -> None:
        await self.inlet.save_cursor(CURSOR_PREFIX + room, inviter)

    async def unanswered(self) -> dict[str, str]:
        """The inviter, by room."""
        return {
            name.removeprefix(CURSOR_PREFIX): inviter
            for name, inviter in (await self.inlet.cursors()).items()
            if name.startswith(CURSOR_PREFIX)
        }

    async def answer(self, room: str, inviter: str) -> None:
        if await self._is_welcome(room, inviter):
            await patiently(f"{self.account}: joining {room!r}", lambda: self._join(room))
        else:
            log.warning(
                "%s: declined an invitation from %r, who is not allowed", self.account, inviter
            )
            # An invitation that stays open cannot be sent again once its sender is allowed.
            with suppress(FetchFailed):
                await self.server.call("POST", room_path(room, "leave"), json={"reason": _REFUSAL})
        await self.inlet.save_cursor(CURSOR_PREFIX + room, None)

    async def _is_welcome(self, room: str, inviter: str) -> bool:
        try:
            return await self.inlet.admits(Person(inviter), chat_of(self.account, room))
        except InvalidInput:  # The room's id is too long for a chat's name.
            return False

    async def _join(self, room: str) -> None:
        try:
            await self.server.call("POST", room_path(room, "join"), json={})
        except CallFailed as failure:
            if not failure.is_final:
                raise
            log.warning("%s: could not join %r: %s", self.account, room, failure)
