"""Every Prometheus metric. No label holds a chat or a turn."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)

FIRST_TEXT = Histogram(
    "lastword_first_text_seconds",
    "From a turn's acceptance to the first text in its chat.",
    ["account"],
    buckets=_SECONDS,
)
FINAL_TO_ACK = Histogram(
    "lastword_final_to_ack_seconds",
    "From a turn's final to its ack.",
    ["account"],
    buckets=_SECONDS,
)
PLATFORM_CALLS = Counter(
    "lastword_platform_calls", "Calls to a chat platform.", ["account", "call", "outcome"]
)
UNKNOWN_SENDS = Counter(
    "lastword_unknown_sends", "Sends whose outcome was never learnt.", ["account"]
)
TAKEOVERS = Counter("lastword_takeovers", "Chats and turns taken from a lapsed lease.", ["role"])
DEAD_LETTERS = Counter("lastword_dead_letters", "Turns given up on.", ["account"])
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
OLDEST_UNACKED = Gauge(
    "lastword_oldest_unacked_seconds", "Age of the oldest turn that lacks its ack.", ["since"]
)
