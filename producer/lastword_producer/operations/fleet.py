"""The fleet as a whole: its workers and backlog, its last hour, its shards and its format."""

import asyncio
from itertools import groupby

from typing_extensions import TypedDict

from lastword_shared.model import ALL_ROLES
from lastword_shared.model.address import Address
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.store import migrations
from lastword_shared.store.fleet.providers import DownProvider
from lastword_shared.store.fleet.workers import KEPT_SECONDS, STEP_SECONDS, Percentiles
from lastword_shared.store.journal.journal import SinkStatus
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.migrations import FORMAT
from lastword_shared.store.turns.inspect import TurnSnapshot
from .callers import Caller
from .repairs import list_away
from .reports import Report, Table, counted, duration, moment, table
from .table import Context, OneChat, operation
from .turns import name_and_question
from .whereabouts import as_seen_by, whereabouts

OLDEST_SHOWN = 5
_HEADINGS = ("FROM", "WORKERS", "UNACKED", "FOR AN AGENT", "FIRST TEXT P95", "FINAL TO ACK P95")


class WaitingTurn(TypedDict):
    id: str
    chat: str
    person: str | None
    person_name: str | None
    question: str
    seconds: float
    summary: str


class FleetStatus(TypedDict):
    workers: dict[str, list[str]]
    backlog: dict[str, int]
    parked_accounts: dict[str, float]
    oldest_unacked_final: WaitingTurn | None
    oldest_unacked: list[WaitingTurn]
    shards_away: list[int]
    providers_down: list[DownProvider]
    latest_failed: list[WaitingTurn]
    sinks: list[SinkStatus]


class SampleReport(TypedDict):
    at: str
    workers: dict[str, int]
    backlog: dict[str, int]
    latency: dict[str, Percentiles]


Trend = TypedDict(
    "Trend", {"from": str, "to": str, "step_seconds": int, "samples": list[SampleReport]}
)


class ShardReport(TypedDict):
    shard: int
    prefix: str
    primary: str
    is_away: bool
    unacked: int | None


class ShardList(TypedDict):
    shards: list[ShardReport]


class Migrated(TypedDict):
    format: int
    turns: int
    summary: str


def _view_status(status: Report) -> list[Table]:
    if "error" in status:
        return [[[status["error"]]]]
    counts, final = status["backlog"], status["oldest_unacked_final"]
    workers = [
        (role, len(names), ", ".join(names) or "NONE RUNNING")
        for role, names in status["workers"].items()
    ]
    backlog = [
        ("unacked turns", counts["unacked"]),
        ("agent jobs", f"{counts['jobs']} ({counts['jobs_waiting']} waiting)"),
        ("waiting for a model", counts["waiting_for_model"]),
        ("chats to deliver", f"{counts['chats']} ({counts['chats_waiting']} waiting)"),
        ("unacked finals", counts["finals"]),
        ("oldest unacked final", f"{duration(final['seconds'])}, {final['id']}" if final else "-"),
        ("failed turns", counts["failed"]),
        ("dead letters", counts["dead"]),
        *(("shard away", f"{shard}, which is not counted") for shard in status["shards_away"]),
        *(("provider down", _outage(down)) for down in status["providers_down"]),
        *(("sink", _progress(sink)) for sink in status["sinks"]),
        *(
            ("parked account", f"{name}, for {duration(seconds)} more")
            for name, seconds in status["parked_accounts"].items()
        ),
    ]
    return [
        workers,
        backlog,
        _table_of("OLDEST UNACKED", status["oldest_unacked"]),
        _table_of("LATEST FAILED", status["latest_failed"]),
    ]


def _table_of(title: str, turns: list[Report]) -> Table:
    rows = [(t["id"], t["chat"], duration(t["seconds"]), t["summary"]) for t in turns]
    return rows and [(title, "CHAT", "AGE", "WHERE IT IS"), *rows]


def _outage(down: Report) -> str:
    where = f", on the account {down['account']}" if down["account"] else ""
    return f"{down['name']}, {down['kind']} for {duration(down['seconds'])}{where}"


def _progress(sink: Report) -> str:
    behind = sink["behind_seconds"]
    facts = [
        f"{sink['name']}, {f'{duration(behind)} behind' if behind else 'up to date'}",
        "" if sink["is_served"] else "NO WATCHDOG SERVES IT",
        sink["error"],
    ]
    return "; ".join(filter(None, facts))


@operation("read", route="GET /status", view=_view_status)
async def get_status(context: Context) -> FleetStatus:
    """Show the live workers, the backlog and what has waited longest.

    A token that is limited to accounts gets only their figures, and no workers or sinks.
    """
    store, inspector, caller = context.store, context.store.inspector, context.caller
    away = await list_away(store)
    workers, sinks = dict[str, list[str]](), list[SinkStatus]()
    providers = await store.providers.list_down()
    if caller.accounts is None:
        backlog = await store.fleet.backlog()
        workers = {role: [] for role in ALL_ROLES} | await store.fleet.workers()
        sinks = await store.journal.list_sinks()
    else:
        backlog = await store.fleet.backlog_within(caller.accounts, away)
        providers = [down for down in providers if down.account in caller.accounts]
    added = {} if store.link in away else await store.accounts.revisions()
    accounts = sorted(
        name
        for name in {*context.registry.accounts, *added}
        if caller.may_see(name) and store.shards.of_account(name) not in away
    )
    waits = await asyncio.gather(*map(inspector.parked_for, accounts))
    finals = await inspector.snapshots([backlog.oldest_final] if backlog.oldest_final else [])
    few = ListQuery(OLDEST_SHOWN, accounts=caller.accounts)
    oldest = await inspector.list_oldest("unacked", few, away)
    failed = (await inspector.list_latest("failed", few, away)).rows
    return {
        "workers": workers,
        "backlog": backlog.counts,
        "parked_accounts": {name: wait for name, wait in zip(accounts, waits, strict=True) if wait},
        "oldest_unacked_final": next(
            (_waiting(caller, at, at.turn.progress.finished_at) for at in finals), None
        ),
        "oldest_unacked": [_waiting(caller, at, at.turn.accepted_at) for at in oldest],
        "shards_away": [link.shard for link in away],
        "providers_down": providers,
        "latest_failed": [_waiting(caller, at, at.turn.progress.finished_at) for at in failed],
        "sinks": sinks,
    }


def _waiting(caller: Caller, at: TurnSnapshot, since: float | None) -> WaitingTurn:
    name, question = name_and_question(at.turn)
    return {
        "id": at.turn.id,
        "chat": at.turn.chat,
        "person": at.turn.request.sender or None,
        "person_name": name or None,
        "question": question,
        "seconds": round(at.now - (since or at.now), 3),
        "summary": whereabouts(as_seen_by(caller, at)),
    }


def _view_trend(report: Report) -> list[Table]:
    rows = [_row(list(samples)) for _, samples in groupby(report["samples"], _five_minutes)]
    nothing = "There are no samples of the last hour. A running watchdog takes them."
    return table(_HEADINGS, rows, nothing, "Each row has the worst values of five minutes.")


def _five_minutes(sample: Report) -> int:
    return int(sample["at"].split(":")[1]) // 5


def _row(samples: list[Report]) -> list[object]:
    return [
        samples[0]["at"],
        min(sum(sample["workers"].values()) for sample in samples),
        *(max(s["backlog"][stage] for s in samples) for stage in ("unacked", "jobs_waiting")),
        *(_slowest(samples, stage) for stage in ("first_text", "final_to_ack")),
    ]


def _slowest(samples: list[Report], stage: str) -> str:
    seconds = [sample["latency"][stage]["p95"] for sample in samples if stage in sample["latency"]]
    return f"{max(seconds):.2f} s" if seconds else "-"


@operation("read", route="GET /trend", command="trend", view=_view_trend, is_fleet_wide=True)
async def get_trend(context: Context) -> Trend:
    """Show the workers, the backlog and the latency of the last hour."""
    now = await context.store.samples.now()
    samples = [
        SampleReport(at=moment(s.at), workers=s.workers, backlog=s.backlog, latency=s.latency)
        for s in await context.store.samples.read(now - KEPT_SECONDS)
    ]
    return {
        "from": moment(now - KEPT_SECONDS),
        "to": moment(now),
        "step_seconds": STEP_SECONDS,
        "samples": samples,
    }


def _view_shards(report: Report) -> list[Table]:
    rows = [
        (s["shard"], s["prefix"], s["primary"] or "-", "AWAY" if s["is_away"] else s["unacked"])
        for s in report["shards"]
    ]
    return [[("SHARD", "PREFIX", "PRIMARY", "UNACKED"), *rows]]


@operation("read", command="shards", view=_view_shards, is_fleet_wide=True)
async def list_shards(context: Context, chat: OneChat = None) -> ShardList:
    """List the shards, each with the prefix of its keys and its primary."""
    shards = context.store.shards
    links = [shards.of_chat(Address.parse(chat))] if chat else list(shards)
    backlogs = await shards.ask_reachable(context.store.fleet.backlog_of, links)
    rows = [
        ShardReport(
            shard=link.shard,
            prefix=link.key.prefix,
            primary=link.server.name,
            is_away=link not in backlogs,
            unacked=backlogs[link].counts["unacked"] if link in backlogs else None,
        )
        for link in links
    ]
    return {"shards": rows}


@operation("manage", command="migrate", starts_redis=True, is_fleet_wide=True)
async def migrate(context: Context) -> Migrated:
    """Bring the stored data to this release's format.

    The roles do that too, as they start.
    """
    # A worker that was killed counts as live for one lease, and so does a killed migration.
    turns = await retry_redis(lambda: migrations.migrate(context.store), LEASE_SECONDS + 1)
    done = f"Migrated {counted(turns, 'turn')}. " if turns else ""
    return {"format": FORMAT, "turns": turns, "summary": f"{done}The data is in format {FORMAT}."}
