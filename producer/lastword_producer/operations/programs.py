"""A program's questions and turns: asking, looking one up, stopping it, and the schedule."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Annotated

from typing_extensions import TypedDict

from lastword_producer.writing.timing import Timing
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import Status
from lastword_shared.model.offers import Offers
from lastword_shared.model.turn import TurnState
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store.intake.schedule import Scheduled
from lastword_shared.store.lists.paging import ListQuery
from .repairs import Repaired, whose
from .reports import Report, Table, counted, short_name, shortened, table
from .table import After, Chat, Context, Key, Limit, OneChat, OverHttp, TurnId, operation


class NewQuestion(Timing):
    text: str


class Accepted(TypedDict):
    turn: str


class Stopped(Accepted):
    stopped: bool


class Cancelled(Accepted):
    cancelled: bool


class TurnStatus(Accepted):
    chat: str
    state: TurnState
    status: Status | None
    text: str | None
    notice: str | None
    offers: Offers | None
    mentions: list[Person]
    reason: str | None
    prompts: list[str]
    resumed_as: str | None
    answered_in: str | None
    is_missed: bool
    cron: str | None


@dataclass(frozen=True, slots=True)
class ScheduledTurn(Scheduled):
    person: str | None
    """Its owner, or else whoever has the chat to themselves."""
    person_name: str | None


class ScheduledTurns(TypedDict):
    scheduled: list[ScheduledTurn]
    total: int
    next: str | None


def _view_scheduled(report: Report) -> list[Table]:
    rows = []
    for each in report["scheduled"]:
        recurs = f"{each['cron']} in {each['time_zone']}" if each["cron"] else "-"
        owner = f"schedules.{each['setting']}" if each["setting"] else each["owner"] or "-"
        person = short_name(each["person_name"] or each["person"] or "")
        what = each["kind"], shortened(each["preview"], 40)
        rows.append((each["turn"], each["chat"], person, each["at"], recurs, owner, *what))
    heads = "TURN", "CHAT", "PERSON", "AT", "RECURS", "OWNER", "KIND", "TEXT"
    count = f"These are {len(rows)} of {counted(report['total'], 'scheduled turn')}."
    return table(heads, rows, "Nothing is scheduled.", count)


@operation("ask", route="POST /chats/{chat}/messages")
async def ask(context: Context, chat: Chat, body: NewQuestion, key: Key = None) -> Accepted:
    """Put a question to the chat's agent, and return the turn that will answer it."""
    turn = await context.programs.ask(Address.parse(chat), body.text, key, body)
    await context.note_own(chat, turn)
    return {"turn": turn}


@operation("read", route="GET /turns/{id}", is_masked=False, own_scopes=("send", "ask"))
async def get_turn(context: Context, turn: TurnId) -> TurnStatus:
    """Read a turn's state, and its text once it has ended."""
    record = await context.programs.get(turn)
    final = record.final
    return {
        "turn": record.id,
        "chat": record.chat,
        "state": record.state,
        "status": final.status if final else None,
        "text": final.text if final else None,
        "notice": (final and final.notice) or None,
        "offers": final.offers if final and final.offers else None,
        "mentions": list(record.delivery.mentions),
        "reason": record.delivery.reason or None,
        "prompts": [prompt.id for prompt in record.prompts],
        "resumed_as": record.resumed_as or None,
        "answered_in": (final and final.answered_in) or None,
        "is_missed": record.missed_at is not None,
        "cron": record.cron or None,
    }


@operation("manage", route="POST /turns/{id}/stop", own_scopes=("send", "ask"))
async def stop_turn(context: Context, turn: TurnId) -> Stopped:
    """Stop a turn as its user could, or cancel a scheduled one."""
    chat = Address.parse((await context.programs.get(turn)).chat)
    return {"turn": turn, "stopped": await context.programs.stop(chat, turn)}


@operation("read", route="GET /scheduled", command="scheduled", view=_view_scheduled)
async def list_scheduled(
    context: Context,
    chat: OneChat = None,
    *,
    limit: Annotated[Limit, OverHttp(default=100)] = 20,
    after: After = None,
) -> ScheduledTurns:
    """List the messages and questions that wait for their time, soonest first."""
    address = None if chat is None else Address.parse(chat)
    store, query = context.store, ListQuery(limit, after, context.caller.accounts)
    page = await retry_redis(lambda: store.schedule.list_waiting(address, query), BRIEFLY)
    total = await store.schedule.count_waiting(address, query.accounts)
    owners = list({(each.chat, each.owner) for each in page.rows})
    found = await asyncio.gather(*(whose(store, *each) for each in owners))
    people = dict(zip(owners, found, strict=True))
    turns = [ScheduledTurn(**asdict(each), **people[each.chat, each.owner]) for each in page.rows]
    return {"scheduled": turns, "total": total, "next": page.next}


@operation(
    "manage",
    route="DELETE /scheduled/{id}",
    own_scopes=("send", "ask"),
    if_missing=lambda turn: {"turn": turn, "cancelled": False},
)
async def cancel_scheduled(context: Context, turn: TurnId) -> Cancelled:
    """Erase a scheduled message or question.

    `cancelled` is false if none such waits.
    """
    return {"turn": turn, "cancelled": await context.programs.cancel(turn)}


@operation("manage", command="cancel", recorded_as="cancel_scheduled")
async def cancel_or_refuse(context: Context, turn: TurnId) -> Repaired:
    """Cancel a scheduled message or question, which erases it."""
    if not await context.programs.cancel(turn):
        raise InvalidInput(
            f"no turn {turn[:40]!r} is scheduled: its time has come, or it was cancelled"
        )
    return {"id": turn, "changed": True, "summary": f"Turn {turn} is cancelled and erased."}
