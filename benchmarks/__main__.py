"""`python -m benchmarks [all | NAME ...]`. With no name, it measures the headline figures."""

import sys

import uvloop

from benchmarks.accounts import idle_accounts
from benchmarks.archive import archive_search
from benchmarks.documents import documents
from benchmarks.endurance import endurance
from benchmarks.growth import BENCHMARKS
from benchmarks.jobs import long_job
from benchmarks.journal import journal
from benchmarks.latency import HEADLINES
from benchmarks.limits import longest_script
from benchmarks.terminal import terminal
from tests.support.redis import PROGRAM

OTHERS = terminal, longest_script, idle_accounts, long_job, journal, archive_search, documents
known = {benchmark.__name__: benchmark for benchmark in [*HEADLINES, *BENCHMARKS, *OTHERS]}
chosen = sys.argv[1:] or [benchmark.__name__ for benchmark in HEADLINES]
if chosen == ["all"]:
    chosen = list(known)
known["endurance"] = endurance  # It takes an hour, so it is no part of `all`.
if not PROGRAM:
    sys.exit("The benchmarks need redis-server on PATH.")
if unknown := set(chosen) - set(known):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. There are: {', '.join(known)}.")

failed = []
for name in chosen:
    print(f"{name}: {known[name].__doc__}", flush=True)
    if not uvloop.run(known[name]()):
        failed.append(name)
sys.exit(f"Missed its target: {', '.join(failed)}" if failed else 0)
