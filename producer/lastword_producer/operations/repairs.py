"""Failed turns and dead letters, and the orders to retry or drop one."""

from typing import NotRequired

from typing_extensions import TypedDict

from lastword_shared.store import Store
from .table import Context, Report, Table, TurnId, TurnLimit, View, counted, moment, operation
from .turns import final_of


class FailedTurn(TypedDict):
    id: str
    chat: str
    failed_at: str
    error: str


class DeadTurn(TypedDict):
    id: str
    chat: str
    dead_at: str
    reason: str


class _Counted(TypedDict):
    total: int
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


def _view(noun: str, *heads: str) -> View:
    def view(report: Report) -> list[Table]:
        rows = [tuple(turn.values()) for turn in report["turns"]]
        away = [[f"Shard {n} is away, and is not counted."] for n in report.get("shards_away", ())]
        if not rows:
            return [[[f"There are no {noun}s."], *away]]
        count = f"The latest {len(rows)} of {counted(report['total'], noun)}."
        return [[("TURN", "CHAT", *heads), *rows], [[count], *away]]

    return view


@operation(
    "read", route="GET /failed", command="failed", view=_view("failed turn", "FAILED", "CAUSE")
)
async def list_failed(context: Context, *, limit: TurnLimit = 20) -> FailedTurns:
    """List the failed turns that were not asked again, and why each failed."""
    store = context.store
    found = await store.inspector.snapshots(await store.retries.list_failed(limit))
    turns = [
        FailedTurn(
            id=turn.id,
            chat=turn.chat,
            failed_at=moment(turn.progress.finished_at or 0, "milliseconds"),
            error=turn.progress.error or final_of(turn).notice,
        )
        for turn in (at.turn for at in found)
    ]
    return {**await _count(store, "failed"), "turns": turns}


@operation("manage", route="POST /turns/{id}/retry")
async def retry_turn(context: Context, turn: TurnId) -> Retried:
    """Ask the question of a failed turn again, with its files, as a new turn."""
    again, made = await context.programs.retry(turn)
    return {"turn": again, "repeated": not made}


@operation("manage", command="retry")
async def ask_again(context: Context, turn: TurnId) -> Repaired:
    """Ask the question of a failed turn again, with its files, as a new turn."""
    failed = (await context.store.inspector.snapshot(turn)).turn
    again, made = await context.store.retries.retry_failed(failed)
    sentence = f"Turn {turn} {'is' if made else 'was already'} asked again as turn {again}."
    return {"id": turn, "asked_again_as": again, "changed": made, "summary": sentence}


@operation(
    "read", route="GET /dead", command="dead list", view=_view("dead letter", "DIED", "REASON")
)
async def list_dead(context: Context, *, limit: TurnLimit = 20) -> DeadLetters:
    """List the dead letters, and why each died."""
    turns = [
        DeadTurn(
            id=turn.id,
            chat=turn.chat,
            dead_at=moment(turn.delivery.dead_at or 0, "milliseconds"),
            reason=turn.delivery.reason,
        )
        for turn in (at.turn for at in await context.store.inspector.latest_dead(limit))
    ]
    return {**await _count(context.store, "dead"), "turns": turns}


@operation("manage", route="POST /dead/{id}/retry", command="dead retry")
async def retry_dead(context: Context, turn: TurnId) -> Repaired:
    """Deliver a dead letter's answer and files again, as a new turn."""
    again, made = await context.store.inspector.retry(turn)
    sentence = f"Turn {turn} {'is' if made else 'was already'} retried as turn {again}."
    return {"id": turn, "retried_as": again, "changed": made, "summary": sentence}


@operation("manage", route="DELETE /dead/{id}", command="dead drop")
async def drop_dead(context: Context, turn: TurnId) -> Repaired:
    """Take a turn off the dead letters without delivering it."""
    dropped = await context.store.inspector.drop(turn)
    sentence = f"Turn {turn} {'has' if dropped else 'had already'} left the dead letters."
    return {"id": turn, "changed": dropped, "summary": sentence}


async def _count(store: Store, stage: str) -> _Counted:
    total = (await store.fleet.backlog()).counts[stage]
    away = [link.shard for link in await store.shards.list_away()]
    return {"total": total, "shards_away": away} if away else {"total": total}
