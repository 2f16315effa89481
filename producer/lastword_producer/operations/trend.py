"""The fleet's workers, backlog and latency over the last hour."""

from dataclasses import asdict

from lastword_producer.operations.table import Report, moment
from lastword_shared.store import Store
from lastword_shared.store.fleet.workers import KEPT_SECONDS, STEP_SECONDS


async def report(store: Store) -> Report:
    now = await store.samples.now()
    samples = await store.samples.read(now - KEPT_SECONDS)
    return {
        "from": moment(now - KEPT_SECONDS),
        "to": moment(now),
        "step_seconds": STEP_SECONDS,
        "samples": [asdict(sample) | {"at": moment(sample.at)} for sample in samples],
    }
