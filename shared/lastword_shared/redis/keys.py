"""Every Redis key. Python reads this table through `Keys`, and Lua through `K`.

A key's group says which shard holds it, and so how `lastword reshard` moves it. The comment
above a key gives its type, what stands for its `{}`, and what it holds. `make docs` copies that
into docs/redis-cli.md.
"""

import hashlib
import itertools
import re
from dataclasses import dataclass
from functools import cache, lru_cache

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from lastword_shared.model.address import room_of

# Each of these is named by a chat, and lies in that chat's shard.
OF_A_CHAT = {
    # stream for each chat: Its events, which the group `delivery` reads.
    "events": "{prefix}:chat:{}:events",
    # hash for each chat: Its lease, current turn, pause and preferences.
    "state": "{prefix}:chat:{}:state",
    # list for each chat: The turns that wait for the agent.
    "inbox": "{prefix}:chat:{}:inbox",
    # list for each chat: Each turn's messages, as JSON.
    "history": "{prefix}:chat:{}:history",
    # sorted set for each chat: All its turns, by acceptance.
    "turns": "{prefix}:chat:{}:turns",
    # sorted set for each chat: Those that are neither acked nor dead.
    "open": "{prefix}:chat:{}:open",
    # sorted set for each chat: The messages that were handled lately, and who asked.
    "seen": "{prefix}:chat:{}:seen",
    # sorted set for each chat: A group's talk, for `group_context`.
    "overheard": "{prefix}:chat:{}:overheard",
    # sorted set for each chat: The thread of each recent message.
    "threaded": "{prefix}:chat:{}:threaded",
    # sorted set for each chat: The turns that its agent has yet to read.
    "missed": "{prefix}:chat:{}:missed",
    # sorted set for each chat: Its open prompts.
    "asking": "{prefix}:chat:{}:asking",
    # sorted set for each chat: Its scheduled turns, by their time.
    "upcoming": "{prefix}:chat:{}:upcoming",
    # hash for each chat: A web chat's messages, as JSON.
    "hosted": "{prefix}:chat:{}:hosted",
    # sorted set for each chat: Those messages, by creation.
    "hosted_order": "{prefix}:chat:{}:hosted_order",
    # sorted set for each chat: Those messages, by their last change.
    "hosted_changes": "{prefix}:chat:{}:hosted_changes",
    # sorted set for each chat: Those that have a file.
    "hosted_files": "{prefix}:chat:{}:hosted_files",
    # hash for each chat: Those files, in base64.
    "hosted_pieces": "{prefix}:chat:{}:hosted_pieces",
    # sorted set for each chat: The digests of its passes, by expiry.
    "passes": "{prefix}:chat:{}:passes",
    # hash for each chat: The platform's payloads that are not turns yet.
    "spool": "{prefix}:chat:{}:spool",
}
# This is named by a group, and lies in its shard. Like a rule, it outlasts the group's chats.
OF_A_GROUP = {
    # hash for each chat: A group's earlier ids, and its next one.
    "move": "{prefix}:move:{}",
}
# Each of these is named by a turn, and lies in the shard of that turn's chat. arq fixes the
# start of the last two.
OF_A_TURN = {
    # hash for each id: Its state, answer, prompts and receipts.
    "turn": "{prefix}:turn:{}",
    # hash for each id: What was asked. Retries point to it.
    "request": "{prefix}:request:{}",
    # hash for each id: Its files, in base64.
    "files": "{prefix}:turn:{}:files",
    # string for each id: Its job in the queue library arq.
    "job": "arq:job:{prefix}:{}",
    # string for each id: That job's count of tries.
    "job_tries": "arq:retry:{prefix}:{}",
}
# The name of each of these starts with an account, and it lies in that account's shard.
OF_AN_ACCOUNT = {
    # hash for each account: How far the account has been read.
    "cursors": "{prefix}:cursors:{}",
    # hash for each name: One thing that its platform remembers.
    "note": "{prefix}:note:{}",
    # hash for each account: The bytes of its stored files.
    "quota": "{prefix}:quota:{}",
    # sorted set for each account: Those files, by expiry.
    "quota_ends": "{prefix}:quota_ends:{}",
    # sorted set for each account: Those files, by the digest of their person.
    "quota_owners": "{prefix}:quota_owners:{}",
}
# These lie in the first shard.
OF_THE_FLEET = {
    # sorted set: The accounts that were added at run time.
    "accounts": "{prefix}:accounts",
    # string: The number of their latest change.
    "revision": "{prefix}:revision",
    # string for each account: Such an account, with its encrypted settings.
    "account": "{prefix}:account:{}",
    # string for each account: The same, for a few minutes after its removal.
    "removed": "{prefix}:removed:{}",
    # string for each account: Whose data lies under this name.
    "identity": "{prefix}:identity:{}",
    # sorted set for each account: Who is allowed or denied. A deny's score is negative.
    "access": "{prefix}:access:{}",
    # sorted set for each account: Who was turned away lately.
    "refused": "{prefix}:refused:{}",
    # hash for each account: Their names and chats.
    "refusals": "{prefix}:refusals:{}",
    # sorted set for each account: Why recent messages became no question.
    "ignored": "{prefix}:ignored:{}",
    # sorted set for each account: Recent talk that did not call on the bot.
    "unaddressed": "{prefix}:unaddressed:{}",
    # string for each digest: An API token's name, scopes and accounts.
    "token": "{prefix}:token:{}",
    # sorted set: Each token's name and digest.
    "tokens": "{prefix}:tokens",
    # sorted set for each account: The tokens of one account, or of `*`.
    "tokens_of": "{prefix}:tokens:{}",
    # hash for each day: The day's turns and tokens, by account, person and chat.
    "usage": "{prefix}:usage:{}",
    # sorted set for each day: That hash's rows, oldest first.
    "spenders": "{prefix}:spenders:{}",
    # string for each digest: What one turn has been charged.
    "charged": "{prefix}:charged:{}",
}
# Each shard has its own, with its own chats as the members.
LISTS_OF_CHATS = {
    # sorted set: The chats that need a delivery worker.
    "due": "{prefix}:due",
    # sorted set: Who has asked in which chat, with their name.
    "people": "{prefix}:people",
    # sorted set: The chats that hold each person's data, for erasing.
    "person_index": "{prefix}:person_index",
    # sorted set: The paused chats, by since when.
    "paused": "{prefix}:paused",
    # sorted set: Those chats, by when the pause ends, and any whose end has steps left.
    "pause_ends": "{prefix}:pause_ends",
    # sorted set: The payloads in the chats' spools.
    "spooled": "{prefix}:spooled",
}
# Each shard has its own. A member is one of its turns, or a job or a prompt of one.
LISTS_OF_TURNS = {
    # sorted set: The agents' queue of jobs.
    "jobs": "{prefix}:jobs",
    # sorted set: The turns that wait for a model.
    "waiting": "{prefix}:waiting",
    # sorted set: The scheduled turns, by their time.
    "scheduled": "{prefix}:scheduled",
    # sorted set: Those that come from `schedules`.
    "configured": "{prefix}:configured",
    # sorted set: The failed turns that were not asked again.
    "failed": "{prefix}:failed",
    # sorted set: The open prompts, by expiry.
    "prompts": "{prefix}:prompts",
    # sorted set: The prompts whose copy for approvers is out of date.
    "relays": "{prefix}:relays",
    # sorted set: The turns that lack an ack, by acceptance.
    "unacked": "{prefix}:unacked",
    # sorted set: Those that have their final.
    "finals": "{prefix}:finals",
    # sorted set: The turns whose answer is yet to be erased.
    "tainted": "{prefix}:tainted",
    # sorted set: The dead letters.
    "dead": "{prefix}:dead",
    # sorted set: The turns that are kept until the sinks have read them.
    "held": "{prefix}:held",
}
# Each shard has its own. They are not moved, so the sinks must have caught up first.
OF_THE_JOURNAL = {
    # stream: The entries, with a group for each sink.
    "journal": "{prefix}:journal",
    # string: How many milliseconds an entry waits for a sink.
    "journal_bound": "{prefix}:journal_bound",
    # sorted set: The sinks: each hook, and the archive.
    "sinks": "{prefix}:sinks",
    # hash for each name: A sink's lease, position and last error.
    "sink": "{prefix}:sink:{}",
    # list: The decisions and actions that wait for the log.
    "unlogged": "{prefix}:unlogged",
}
# Each shard has a copy of what bears on its chats.
IN_EVERY_SHARD = {
    # string: The number of the stored format.
    "format": "{prefix}:format",
    # string for each name: A chat or an account waits until this expires.
    "parked": "{prefix}:parked:{}",
    # sorted set: Digests of who or what was erased lately.
    "erasures": "{prefix}:erasures",
    # hash for each account: The `allowed_users` with which ingress last started.
    "users": "{prefix}:users:{}",
    # hash: How long each role keeps things.
    "retention": "{prefix}:retention",
}
# Nothing is lost with these, so they are not moved.
FLEETING = {
    # sorted set: The providers that have failed lately.
    "providers": "{prefix}:providers",
    # hash for each name: A provider's faults, and the turn that probes it.
    "provider": "{prefix}:provider:{}",
    # sorted set: The live processes, by when they count as gone.
    "workers": "{prefix}:workers",
    # hash: How many chats each delivery worker holds.
    "loads": "{prefix}:loads",
    # sorted set: The delivery workers that have had a lifeline.
    "lifelines": "{prefix}:lifelines",
    # channel for each worker: Nothing. Only that worker subscribes to it.
    "lifeline": "{prefix}:lifeline:{}",
    # stream: How long the latest turns took.
    "latencies": "{prefix}:latencies",
    # sorted set: The console's samples of the last hour.
    "samples": "{prefix}:samples",
    # list for each role: What wakes a role's idle workers.
    "doorbell": "{prefix}:doorbell:{}",
    # list for each worker: A worker's chats that have news.
    "bell": "{prefix}:bell:{}",
    # stream: The web chats that have just changed.
    "hosted_news": "{prefix}:hosted_news",
    # string for each account: The ingress that polls the account.
    "leader": "{prefix}:leader:{}",
    # string for each account: A digest of the bot that is served under this name.
    "bot": "{prefix}:bot:{}",
    # string for each chat: The ingress that works through the chat's spool.
    "spool_lease": "{prefix}:spool_lease:{}",
    # string for each name: The thread for the rest of a paste.
    "long_post": "{prefix}:long_post:{}",
    # hash: Whether each account's questions need shard 0.
    "needs_home": "{prefix}:needs_home",
    # stream for each token: A chat's events, while an erasure sifts them.
    "rebuilt": "{prefix}:rebuilt:{}",
    # string: A write for `WAIT` to wait for.
    "marker": "{prefix}:marker",
    # none: Scripts delete it to be let into a full Redis.
    "nothing": "{prefix}:nothing",
    # string for each name: When a rate budget will be full again.
    "budget": "{prefix}:budget:{}",
    # sorted set for each name: The chats that wait for that budget.
    "line": "{prefix}:line:{}",
    # sorted set for each name: When each of them will ask again.
    "line_returns": "{prefix}:returns:{}",
}
_COUNT = {
    # string: The number of shards. It never has a shard's prefix.
    "shards": "{prefix}:shards",
}
NAMES = {
    **OF_A_CHAT,
    **OF_A_GROUP,
    **OF_A_TURN,
    **OF_AN_ACCOUNT,
    **OF_THE_FLEET,
    **LISTS_OF_CHATS,
    **LISTS_OF_TURNS,
    **OF_THE_JOURNAL,
    **IN_EVERY_SHARD,
    **FLEETING,
    **_COUNT,
}


@dataclass(frozen=True)
class Keys:
    prefix: str
    """A shard's prefix ends in its hash tag."""
    shard: int | None = None

    def __call__(self, kind: str, name: str = "") -> str:
        return NAMES[kind].format(name, prefix=self.prefix)

    def as_lua(self, script: str) -> str:
        """The table `K`, with the keys that `script` uses: `K.due`, `K.events(chat)`."""
        entries, used = [], set(re.findall(r"K\.(\w+)", script))
        for kind, pattern in NAMES.items():
            if kind not in used:
                continue
            head, hole, tail = pattern.replace("{prefix}", self.prefix).partition("{}")
            value = (
                f"function(name) return '{head}' .. name .. '{tail}' end" if hole else repr(head)
            )
            entries.append(f"{kind} = {value}")
        return f"local K = {{{', '.join(entries)}}}"


_NEAR = 16
"""A shard's slot is within this many of the ideal one."""


@lru_cache(maxsize=10_000)
def shard_of(name: str, count: int) -> int:
    """A thread counts as its room, so that the topics of a group stay with the group's budget."""
    return int(hashlib.sha1(room_of(name).encode()).hexdigest()[:8], 16) % count


@cache
def shard_prefix(prefix: str, shard: int, count: int) -> str:
    """Such as `lastword:{3of16.42}`. The last number is the lowest that puts the shard into the
    middle of its share of the slots, so that even ranges of slots hold even numbers of shards."""
    ideal = (shard + 0.5) * REDIS_CLUSTER_HASH_SLOTS / count
    tags = (f"{shard}of{count}.{number}" for number in itertools.count())
    tag = next(tag for tag in tags if abs(key_slot(tag.encode()) - ideal) <= _NEAR)
    return f"{prefix}:{{{tag}}}"
