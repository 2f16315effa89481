"""`lastword trend`."""

from itertools import groupby

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report

_HEADINGS = ("FROM", "WORKERS", "UNACKED", "FOR AN AGENT", "FIRST TEXT P95", "FINAL TO ACK P95")


def view(report: Report) -> list[Table]:
    if not report["samples"]:
        return [[["There are no samples of the last hour. A running watchdog takes them."]]]
    rows = [_row(list(samples)) for _, samples in groupby(report["samples"], _five_minutes)]
    return [[_HEADINGS, *rows], [["Each row has the worst values of five minutes."]]]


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
