"""Pausing a chat so that staff answer it, and giving it back to its agent.

A pause is these fields of the chat's state:

paused                                 since when staff answer
pause_reason, pause_means              why and by what means it was paused
pause_token, pause_turn                the token or the turn that paused it
pause_ms                               how long staff may be silent
pause_waiting_from                     from which microsecond someone has waited for staff
pause_answered_by, pause_answered_at   who of the staff wrote last, and when
"""

import logging
from dataclasses import dataclass
from functools import partial

from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.hand_over import HandOver, Pause, PauseMeans, as_reason
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link, as_dict, in_steps, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Limits
from lastword_shared.store.fleet.workers import read_clock
from lastword_shared.store.turns.attempts import Closing

log = logging.getLogger(__name__)

NOBODY_CAME, HANDED_BACK = Notice("watchdog.nobody_came"), Notice("watchdog.handed_back")
ENDED_AT_ONCE = 50


@dataclass(frozen=True)
class Pauses:
    shards: Shards
    limits: Limits

    async def pause(
        self,
        chat: Address,
        means: PauseMeans,
        token: str = "",
        *,
        reason: str = "",
        seconds: float | None = None,
        turn: str | None = None,
    ) -> bool:
        """False if the chat was paused already. Only `turn` may finish its answer."""
        pause = partial(
            self.shards.of_chat(chat).admit,
            "pause_chat",
            chat=str(chat),
            means=means,
            token=token or None,
            reason=as_reason(reason) or None,
            ms=seconds and ms(seconds),
            default_ms=ms(self.limits.pause_seconds),
            turn=turn,
        )
        return bool(await in_steps(pause))

    async def resume(self, chat: Address, means: PauseMeans, token: str = "") -> bool:
        """False if the chat was not paused."""
        link = self.shards.of_chat(chat)
        return await _confirmed(link, "resume_chat", chat=str(chat), means=means, token=token)

    async def obey(self, turn: TurnRecord, wish: HandOver) -> None:
        """Pauses the chat of a running turn, or takes that turn's own pause back."""
        link = self.shards.of_chat(turn.chat)
        if not wish.pauses:
            await _confirmed(link, "resume_chat", chat=turn.chat, means=wish.means, by_turn=turn.id)
            return
        await _confirmed(
            link,
            "pause_chat",
            chat=turn.chat,
            means=wish.means,
            reason=as_reason(wish.reason) or None,
            default_ms=ms(self.limits.pause_seconds),
            turn=turn.id,
            by_turn=True,
        )

    async def get(self, chat: Address | str) -> Pause | None:
        if not (reply := await self.shards.of_chat(chat).script("read_pause", chat=str(chat))):
            return None
        stored = named(reply)
        return Pause(
            since=int(stored.paused) / 1000,
            until=float(stored.ends_at) / 1000,
            reason=stored.pause_reason or "",
            means=stored.pause_means,
            token=stored.pause_token or "",
            waiting_since=stored.pause_waiting_from and int(stored.pause_waiting_from) / 1e6,
            answered_by=stored.pause_answered_by or "",
            answered_at=stored.pause_answered_at and int(stored.pause_answered_at) / 1000,
        )

    async def end_unattended(self, link: Link) -> bool:
        """Ends some of a shard's pauses whose time is up, and tells whether more may be left."""
        first = "ZRANGE", link.key("pause_ends"), 0, ENDED_AT_ONCE - 1, "WITHSCORES"
        if not (ends := as_dict(await link.command(*first))):
            return False
        now = ms(await read_clock(link))
        due = {chat: end for chat, end in ends.items() if float(end) <= now}
        for chat, end in due.items():
            notice = {
                "turn": turn_id(chat, f"pause ended:{end}"),
                "worker": link.worker,
                "if_waiting": Closing(Final.saying(NOBODY_CAME)).as_argument(),
                "otherwise": Closing(Final.saying(HANDED_BACK)).as_argument(),
            }
            if await _confirmed(link, "resume_chat", chat=chat, means="expiry", notice=notice):
                log.info("ended a pause that nobody attended to", extra={"chat": chat})
        return len(due) == ENDED_AT_ONCE


async def _confirmed(link: Link, script: str, /, **arguments: object) -> bool:
    """Runs a script also in a full Redis, and waits until it would survive a failover."""
    run = partial(link.script, script, alone=False, past_limit=True, **arguments)
    async with link.confirming():
        return bool(await in_steps(run))
