"""The hooks: how far each one is, and the order to send one its events again."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput, NotFound
from lastword_shared.settings import masked
from lastword_shared.settings.hooks import SINK_PREFIX
from lastword_shared.store.journal.journal import SinkStatus
from lastword_shared.store.lists.paging import ListQuery, Position
from .reports import Report, Table, duration, moment, table
from .table import After, Context, Limit, Names, Since, operation

HookName = Annotated[str, Names.SUBJECT, Field(max_length=100, description="A hook's name.")]


class Hook(TypedDict):
    name: str
    url: str | None
    accounts: list[str] | None
    events: list[str] | None
    """These three are null for a hook that only other processes have in their settings."""
    behind_seconds: float
    error: str
    is_served: bool


class HookList(TypedDict):
    hooks: list[Hook]
    next: str | None


class Replayed(TypedDict):
    name: str
    first_at: str | None
    summary: str


def _view(report: Report) -> list[Table]:
    rows = [
        (
            hook["name"],
            hook["url"] or "-",
            duration(hook["behind_seconds"]),
            (hook["error"] or "ok") if hook["is_served"] else "no watchdog serves it",
        )
        for hook in report["hooks"]
    ]
    return table(("NAME", "URL", "BEHIND", "STATE"), rows, "There are no hooks.")


@operation("read", route="GET /hooks", command="hooks list", view=_view, is_fleet_wide=True)
async def list_hooks(context: Context, *, limit: Limit = 100, after: After = None) -> HookList:
    """List the hooks, with how far each one is behind and why."""
    hooks = await _read_hooks(context)
    page = ListQuery(limit, after).cut("hooks", hooks, lambda hook: Position(0, hook["name"]))
    return {"hooks": page.rows, "next": page.next}


@operation("manage", route="POST /hooks/{name}/replay", command="hooks replay", is_fleet_wide=True)
async def replay_hook(context: Context, name: HookName, *, from_: Since) -> Replayed:
    """Send a hook its events again, from a time on and under the same ids."""
    if from_ is None:
        raise InvalidInput("from: give the date or the time from which to send")
    name = name.strip().removeprefix(SINK_PREFIX)  # `status` shows it with that.
    journal = context.store.journal
    known = [sink.name for sink in await journal.list_sinks() if sink.name.startswith(SINK_PREFIX)]
    if SINK_PREFIX + name not in known:
        names = ", ".join(each.removeprefix(SINK_PREFIX) for each in known) or "none"
        raise NotFound(f"no hook named {name!r} has run here; there are: {names}")
    if (first := await journal.rewind(SINK_PREFIX + name, from_.timestamp())) is None:
        sentence = f"The journal has nothing since {moment(from_.timestamp())}."
        return {"name": name, "first_at": None, "summary": sentence}
    sentence = f"The hook {name} is sent its events again, from {moment(first)} on."
    return {"name": name, "first_at": moment(first, "milliseconds"), "summary": sentence}


async def _read_hooks(context: Context) -> list[Hook]:
    configured = {SINK_PREFIX + h["name"]: h for h in masked(context.store.settings)["hooks"]}
    sinks = {name: SinkStatus(name, 0, "", is_served=False) for name in configured}
    sinks |= {sink.name: sink for sink in await context.store.journal.list_sinks()}
    return [
        Hook(
            name=sink.name.removeprefix(SINK_PREFIX),
            url=configured.get(sink.name, {}).get("url"),
            accounts=configured.get(sink.name, {}).get("accounts"),
            events=configured.get(sink.name, {}).get("events"),
            behind_seconds=sink.behind_seconds,
            error=sink.error,
            is_served=sink.is_served,
        )
        for sink in sinks.values()
        if sink.name.startswith(SINK_PREFIX)
    ]
