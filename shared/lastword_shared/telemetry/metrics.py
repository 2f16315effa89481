"""Every Prometheus metric. No label holds a chat or a turn."""

from collections.abc import Container
from typing import Any, Self

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.metrics import MetricWrapperBase

from lastword_shared import clock

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
QUIET_SECONDS = 5
"""An account that does not exist loses its series once they have stood still for this long."""

_series: dict[str, set[tuple[MetricWrapperBase, tuple[str, ...]]]] = {}
_used_at: dict[str, float] = {}


class _ByAccount(MetricWrapperBase):
    """A metric whose first label is an account. It lists its series, so that they can go."""

    def labels(self, *values: Any, **named: Any) -> Self:
        _series.setdefault(values[0], set()).add((self, values))
        _used_at[values[0]] = clock.monotonic()
        return super().labels(*values, **named)


class _AccountCounter(_ByAccount, Counter):
    pass


class _AccountHistogram(_ByAccount, Histogram):
    pass


def drop_accounts(but: Container[str]) -> None:
    """Removes the series of every other account, unless its last turns are still delivered."""
    quiet_since = clock.monotonic() - QUIET_SECONDS
    for account in [name for name, at in _used_at.items() if at < quiet_since and name not in but]:
        del _used_at[account]
        for metric, values in _series.pop(account):
            metric.remove(*values)


FIRST_TEXT = _AccountHistogram(
    "lastword_first_text_seconds",
    "From a turn's acceptance to the first text in its chat.",
    ["account"],
    buckets=_SECONDS,
)
FINAL_TO_ACK = _AccountHistogram(
    "lastword_final_to_ack_seconds",
    "From a turn's final to its ack.",
    ["account"],
    buckets=_SECONDS,
)
PLATFORM_CALLS = _AccountCounter(
    "lastword_platform_calls", "Calls to a chat platform.", ["account", "call", "outcome"]
)
UNKNOWN_SENDS = _AccountCounter(
    "lastword_unknown_sends", "Sends whose outcome was never learnt.", ["account"]
)
TAKEOVERS = Counter("lastword_takeovers", "Chats and turns taken from a lapsed lease.", ["role"])
DEAD_LETTERS = _AccountCounter("lastword_dead_letters", "Turns given up on.", ["account"])
TURNS = Counter("lastword_turns", "Turns that the agent finished.", ["status"])
PROVIDER_FALLBACKS = Counter(
    "lastword_provider_fallbacks", "Times that a provider was passed over.", ["provider"]
)
TOKENS = Counter("lastword_tokens", "Tokens that providers reported.", ["provider", "direction"])
CACHED_TOKENS = Counter(
    "lastword_cached_tokens", "Input tokens that providers read from their cache.", ["provider"]
)
REQUEUES = Counter("lastword_watchdog_requeues", "Turns that the watchdog repaired.", ["repair"])
UNREPLICATED_WRITES = Counter(
    "lastword_unreplicated_writes", "Questions and turns confirmed while Redis's replica was away."
)
SHED_TURNS = Counter("lastword_shed_turns", "Delivered turns removed early from a full Redis.")
HOOK_CALLS = Counter("lastword_hook_calls", "Requests to a hook's endpoint.", ["hook", "outcome"])

# Redis, as this process last saw it.
REDIS_MEMORY = Gauge("lastword_redis_memory_ratio", "The share of maxmemory that is in use.")
SHARDS_AWAY = Gauge("lastword_shards_away", "Shards that the watchdog cannot reach.")
REDIS_REPLICA_AWAY = Gauge("lastword_redis_replica_away", "1 while no replica confirms writes.")

# The fleet's state. Only a watchdog reports these, so they have no sample on the other roles.
BACKLOG = Gauge("lastword_backlog", "Turns or chats at each stage.", ["stage"])
SHARD_AWAY = Gauge("lastword_shard_away", "1 while a shard cannot be reached.", ["shard"])
PROVIDER_DOWN = Gauge(
    "lastword_provider_down_seconds", "How long a provider has counted as down.", ["provider"]
)
SINK_BEHIND = Gauge(
    "lastword_sink_behind_seconds", "Age of the oldest entry that a sink has not handled.", ["sink"]
)
OLDEST_UNACKED = Gauge(
    "lastword_oldest_unacked_seconds", "Age of the oldest turn that lacks its ack.", ["since"]
)
