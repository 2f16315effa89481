"""Failed turns and dead letters, and the orders to retry or drop one."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.errors import InboxFull, InvalidInput, NotFound
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link
from lastword_shared.store import Store
from lastword_shared.store.lists.paging import ListQuery, SortedList
from lastword_shared.store.people.index import StoredChat
from .reports import Report, Table, View, counted, moment, short_name, shortened
from .table import After, Context, OneAccount, TurnId, TurnPageLimit, operation
from .turns import final_of, name_and_question
from .whereabouts import has_failed

RESENDS_FOLLOWED = 20
"""A letter that was resent points to the one before it, and only the first has the question."""


class Whose(TypedDict):
    person: str | None
    """Who asked, or for whom a program's turn is."""
    person_name: str | None


class _TurnRow(Whose):
    id: str
    chat: str
    question: str
    answer: str
    """It is given only where there is no question, as for a program's message."""


class FailedTurn(_TurnRow):
    failed_at: str
    error: str


class DeadTurn(_TurnRow):
    dead_at: str
    reason: str
    error: str | None
    """Why its answer had failed before, if it had. A retry then asks the question again."""


class _Counted(TypedDict):
    total: int
    next: str | None
    shards_away: NotRequired[list[int]]


class FailedTurns(_Counted):
    turns: list[FailedTurn]


class DeadLetters(_Counted):
    turns: list[DeadTurn]


class Repaired(TypedDict):
    id: str
    asked_again_as: NotRequired[str]
    retried_as: NotRequired[str]
    changed: bool
    summary: str


class Retried(TypedDict):
    turn: str
    repeated: bool


class RefusedRetry(TypedDict):
    id: str
    error: str


class AllRetried(TypedDict):
    retried: int
    refused: list[RefusedRetry]
    left: int
    summary: str


def _view(noun: str, when: str, why: str) -> View:
    def view(report: Report) -> list[Table]:
        rows = [
            (
                turn["id"],
                turn["chat"],
                short_name(turn["person_name"] or turn["person"] or ""),
                shortened(turn["question"] or f"({turn['answer']})", 30),
                turn[when],
                turn[why],
            )
            for turn in report["turns"]
        ]
        away = [[f"Shard {n} is away, and is not counted."] for n in report.get("shards_away", ())]
        if not rows:
            return [[[f"There are no {'more ' * bool(report['total'])}{noun}s."], *away]]
        heads = "TURN", "CHAT", "PERSON", "QUESTION", when.replace("_", " ").upper(), why.upper()
        count = f"These are {len(rows)} of {counted(report['total'], noun)}."
        return [[heads, *rows], [[count], *away]]

    return view


def _view_all_retried(report: Report) -> list[Table]:
    return [[[report["summary"]]], [(each["id"], each["error"]) for each in report["refused"]]]


@operation(
    "read", route="GET /failed", command="failed", view=_view("failed turn", "failed_at", "error")
)
async def list_failed(
    context: Context, *, limit: TurnPageLimit = 20, after: After = None
) -> FailedTurns:
    """List the failed turns, and why each failed.

    Those that were asked again are left out.
    """
    counts, found = await _list(context, "failed", limit, after)
    turns: list[FailedTurn] = [
        {
            **row,
            "failed_at": moment(turn.progress.finished_at or 0, "milliseconds"),
            "error": _error_of(turn),
        }
        for turn, row in found
    ]
    return {**counts, "turns": turns}


@operation("manage", route="POST /turns/{id}/retry")
async def retry_turn(context: Context, turn: TurnId) -> Retried:
    """Ask a failed turn's question again.

    It becomes a new turn, with the same files.
    """
    again, made = await context.programs.retry(turn)
    return {"turn": again, "repeated": not made}


@operation("manage", command="retry", recorded_as="retry_turn")
async def ask_again(context: Context, turn: TurnId) -> Repaired:
    """Ask a failed turn's question again.

    It becomes a new turn, with the same files.
    """
    failed = (await context.store.inspector.snapshot(turn)).turn
    return _asked_again(turn, *await context.store.retries.retry_failed(failed))


def _asked_again(turn: str, again: str, made: bool) -> Repaired:
    sentence = f"Turn {turn} {'is' if made else 'was already'} asked again as turn {again}."
    return {"id": turn, "asked_again_as": again, "changed": made, "summary": sentence}


@operation(
    "read", route="GET /dead", command="dead list", view=_view("dead letter", "dead_at", "reason")
)
async def list_dead(
    context: Context, *, limit: TurnPageLimit = 20, after: After = None
) -> DeadLetters:
    """List the latest dead letters, and why each died."""
    counts, found = await _list(context, "dead", limit, after)
    turns: list[DeadTurn] = [
        {
            **row,
            "dead_at": moment(turn.delivery.dead_at or 0, "milliseconds"),
            "reason": turn.delivery.reason,
            "error": _error_of(turn) if has_failed(turn) else None,
        }
        for turn, row in found
    ]
    return {**counts, "turns": turns}


@operation("manage", route="POST /dead/{id}/retry", command="dead retry")
async def retry_dead(context: Context, turn: TurnId) -> Repaired:
    """Deliver a dead letter again, as a new turn.

    If its answer had failed, ask that again.
    """
    return await _retry_dead(context, await context.store.inspector.get_dead(turn))


@operation("manage", route="POST /dead/retry", command="dead retry-all", view=_view_all_retried)
async def retry_all_dead(
    context: Context,
    account: OneAccount = None,
    *,
    limit: Annotated[int, Field(ge=1, le=1000, description="How many at most.")] = 1000,
) -> AllRetried:
    """Retry the dead letters, oldest first.

    One that cannot be retried stays, and is named.
    """
    shards, accounts = context.store.shards, context.caller.accounts
    if account is not None:
        accounts = frozenset(filter(context.caller.may_see, [account]))
    away = await list_away(context.store)
    letters = SortedList(shards, "dead", away=away)
    listed = [letter.id for letter in sorted(await letters.read(accounts))]
    retried, refused = 0, list[RefusedRetry]()
    for turn in listed[:limit]:  # One by one, so that each chat gets its answers in order.
        try:
            dead = await context.store.inspector.get_dead(turn)
            if not dead.delivery.dropped_at:  # Someone may have dropped it meanwhile.
                retried += (await _retry_dead(context, dead))["changed"]
        except (InboxFull, InvalidInput, NotFound) as error:
            refused.append({"id": turn, "error": str(error)})
    beyond = len(listed[limit:])
    sentences = [
        f"Retried {counted(retried, 'dead letter')}.",
        f"{len(refused)} could not be retried." if refused else "",
        f"{beyond} more did not fit into the limit, so do this again." if beyond else "",
        *(f"Shard {link.shard} is away, and its letters were left out." for link in away),
    ]
    summary = " ".join(filter(None, sentences))
    return {"retried": retried, "refused": refused, "left": beyond, "summary": summary}


@operation("manage", route="DELETE /dead/{id}", command="dead drop")
async def drop_dead(context: Context, turn: TurnId) -> Repaired:
    """Take a turn off the dead letters without delivering it."""
    inspector = context.store.inspector
    if await inspector.drop(turn):
        return {"id": turn, "changed": True, "summary": f"Turn {turn} has left the dead letters."}
    dead = await inspector.get_dead(turn)
    if again := dead.retried_as or dead.asked_again_as:
        done = "retried" if dead.retried_as else "asked again"
        sentence = f"Nothing was dropped: turn {turn} was already {done} as turn {again}."
        return {"id": turn, "retried_as": again, "changed": False, "summary": sentence}
    sentence = f"Turn {turn} had already left the dead letters."
    return {"id": turn, "changed": False, "summary": sentence}


async def list_away(store: Store) -> Sequence[Link]:
    return await store.shards.list_away() if store.shards.count else []


async def whose(store: Store, chat: str, person: str | None, name: str = "") -> Whose:
    """Without a person of its own, a turn is for whoever has the chat to themselves."""
    person = person or await StoredChat(store.shards, chat).only_person()
    if person and not name:
        name = await store.people.name_in(chat, person)
    return {"person": person or None, "person_name": name or None}


async def original_of(store: Store, turn: TurnRecord) -> TurnRecord:
    """The turn that this one sends again, or else itself."""
    for _ in range(RESENDS_FOLLOWED):
        if turn.source != "retry" or not (earlier := await store.turns.get(turn.retry_of)):
            break
        turn = earlier
    return turn


async def _retry_dead(context: Context, dead: TurnRecord) -> Repaired:
    if has_failed(dead) and not dead.retried_as:  # All that it could deliver is an old notice.
        again, made = await context.programs.retry(dead.id)
        return {**_asked_again(dead.id, again, made), "retried_as": again}
    again, made = await context.store.inspector.retry(dead.id)
    sentence = f"Turn {dead.id} {'is' if made else 'was already'} retried as turn {again}."
    return {"id": dead.id, "retried_as": again, "changed": made, "summary": sentence}


async def _list(
    context: Context, kind: Literal["failed", "dead"], limit: int, after: str | None
) -> tuple[_Counted, list[tuple[TurnRecord, _TurnRow]]]:
    store, accounts = context.store, context.caller.accounts
    away = await list_away(store)
    page = await store.inspector.list_latest(kind, ListQuery(limit, after, accounts), away)
    if accounts is None:
        total = (await store.fleet.backlog()).counts[kind]
    else:
        total = await SortedList(store.shards, kind, away=away).count(accounts)
    counts: _Counted = {"total": total, "next": page.next}
    if away:
        counts["shards_away"] = [link.shard for link in away]
    return counts, [(at.turn, await _row_of(store, at.turn)) for at in page.rows]


async def _row_of(store: Store, turn: TurnRecord) -> _TurnRow:
    first = await original_of(store, turn)
    name, question = name_and_question(first)
    account, _, about = turn.about.partition(":")
    person = first.request.sender or (about if turn.chat.startswith(f"{account}:") else None)
    return {
        "id": turn.id,
        "chat": turn.chat,
        **await whose(store, turn.chat, person, name),
        "question": question,
        "answer": "" if question else final_of(turn).text,
    }


def _error_of(turn: TurnRecord) -> str:
    return turn.progress.error or final_of(turn).notice
