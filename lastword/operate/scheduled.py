"""`lastword scheduled` and `lastword cancel`."""

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report, counted, shortened
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.store import Store


async def listing(store: Store, chat: str | None, limit: int) -> Report:
    turns, total = await store.schedule.waiting(Address.parse(chat) if chat else None, limit)
    return {"scheduled": [turn.as_json() for turn in turns], "total": total}


def view(report: Report) -> list[Table]:
    rows = [
        (each["turn"], each["chat"], each["at"], each["kind"], shortened(each["preview"], 40))
        for each in report["scheduled"]
    ]
    if not rows:
        return [[["Nothing is scheduled."]]]
    count = f"The next {len(rows)} of {counted(report['total'], 'scheduled turn')}."
    return [[("TURN", "CHAT", "AT", "KIND", "TEXT"), *rows], [[count]]]


async def cancel(store: Store, turn: str) -> Report:
    if not await store.schedule.cancel(turn):
        raise InvalidInput(
            f"no turn {turn[:40]!r} is scheduled: its time has come, or it was cancelled"
        )
    return {"id": turn, "changed": True, "summary": f"Turn {turn} is cancelled and erased."}
