"""A turn while it is written: its job, its attempts, its events and its final."""

import math
import random
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

from lastword_shared import codec
from lastword_shared.errors import InboxFull
from lastword_shared.model.address import Address, Person
from lastword_shared.model.events import Final
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.prompts import Prompt
from lastword_shared.model.steps import Steps
from lastword_shared.model.turn import Conversation, TurnRecord, TurnState
from lastword_shared.notices import Notice
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.telemetry import tracing


@dataclass(frozen=True, slots=True)
class Closing:
    """A final, and what it does to the chat's history."""

    final: Final
    history: Sequence[ModelMessage] = ()
    keep: int | None = None
    """How many turns of history remain, this one included; None for all."""
    asker: str | None = None
    """It is the id of whoever asked the question, and None for a turn that nobody asked for."""
    kept: Mapping[str, str] | None = None
    """It replaces what an agent keeps with the conversation, which goes when the history does."""
    agent: str | None = None
    """It names the agent that paused, which alone may go on."""
    has_caught_up: bool = False
    """Whether `history` has what the agent had missed, which no later question then gets."""
    was_refused: bool = False
    """Whether a model has refused the question together with what the agent had missed."""

    def as_argument(self) -> dict[str, object]:
        argument = {
            "final": codec.dump(self.final.as_json()),
            "status": self.final.status,
            "has_text": bool(self.final.text),
            "history": codec.dump(self.history) if self.history else None,
            "has_caught_up": self.has_caught_up or None,
            "was_refused": self.was_refused or None,
            "keep": self.keep,
            "agent": self.agent,
            "kept": codec.dump(self.kept) if self.kept else None,
            "prompts": [self._prompt_argument(prompt) for prompt in self.final.prompts] or None,
        }
        return {name: value for name, value in argument.items() if value is not None}

    def _prompt_argument(self, prompt: Prompt) -> dict[str, object]:
        argument = {
            "id": prompt.id,
            "json": codec.dump(prompt),
            "expires_at": math.ceil(prompt.expires_at * 1000),
            "is_relayed": bool(prompt.ask_in),
            "is_copy": bool(prompt.copy_of),
            "tool": prompt.tools[0] if prompt.tools else "",
        }
        owner = self._owner_of(prompt)
        return argument if owner is None else argument | {"owner": owner}

    def _owner_of(self, prompt: Prompt) -> str | None:
        """Whose new question cancels the prompt. An approver's never cancels another's request."""
        if prompt.ask_in or prompt.copy_of:
            return None
        if self.asker is not None:
            return self.asker if prompt.allows(self.asker) else None
        return prompt.approvers[0] if len(prompt.approvers) == 1 else None


PublishVerdict = Literal["ok", "awaited", "stop", "gap", "outdated", "fenced"]
EventEntry = list[int | str]
"""An event to append: seq, type, and then the names and values of its own fields."""

CallEntry = tuple[int, str, str]
"""A call that has begun, for the journal: its number in the attempt, its id and its tool."""

BATCH_WEIGHT = 100_000
"""A turn writes about this much in one step. The steps of several turns share a script up to it."""


def weight_of(entry: EventEntry) -> int:
    """It counts an event's text, and its handling as if that were so much more text."""
    return 200 + len(str(entry[-1]))


@dataclass(frozen=True, slots=True)
class Attempt:
    turn: str
    number: int
    taken_over: bool = False
    cell: str = ""
    """A turn that may be crashing its agents shares a process only with suspects of this cell."""
    failing_providers: tuple[str, ...] = ()
    """These had failed lately when the attempt was claimed."""
    shard: int = field(kw_only=True)
    chat: str = field(default="", kw_only=True, repr=False)
    sender: str = field(default="", kw_only=True, repr=False)
    """It is empty for a program's question."""

    @property
    def account(self) -> str:
        return self.chat.partition(":")[0]

    @property
    def runs_alone(self) -> bool:
        """Whether this is the turn's last try, beside which no other turn may run."""
        return self.cell == "alone"


@dataclass(frozen=True, slots=True)
class Occupancy:
    """What an agent's process runs already, which decides the suspects that it may take."""

    turns: int = 0
    suspects: int = 0
    cell: str = ""
    passed_over: tuple[str, ...] = ()
    """These have their share of the process: each is an account, or an account and a sender."""


@dataclass(frozen=True, slots=True)
class Batch:
    """What one turn writes in one atomic step."""

    attempt: Attempt
    events: Sequence[EventEntry] = ()
    fields: Mapping[str, str] | None = None
    """For the turn's hash: its checkpoint, provider, usage or error. An empty one is removed."""
    closing: Closing | None = None
    renew: bool = False
    erased_at: str | None = None
    """It is the conversation's `erased_at`, if a checkpoint and a final are to be refused after a
    later erasure."""
    steps: Steps | None = None
    calls: Sequence[CallEntry] = ()

    @property
    def weight(self) -> int:
        fields = sum(map(len, (self.fields or {}).values()))
        rest = 200 * (1 + len(self.calls)) + (2000 if self.steps else 0)
        return sum(map(weight_of, self.events)) + fields + rest

    def as_argument(self) -> dict[str, Any]:
        argument: dict[str, Any] = {
            "turn": self.attempt.turn,
            "attempt": self.attempt.number,
            "events": self.events,
        }
        if fields := self.fields or {}:
            argument["fields"] = fields
        if self.steps:
            argument["steps"] = codec.dump(self.steps)
        if self.calls:
            argument["calls"] = self.calls
        if self.closing:
            argument["closing"] = self.closing.as_argument()
        if self.erased_at is not None and (self.closing or {"checkpoint", "change"} & {*fields}):
            argument["erased_at"] = self.erased_at
        if self.renew:
            argument["renew"] = True
        return argument


@dataclass(frozen=True, slots=True)
class OpenOptions:
    """What a program's turn is opened with."""

    limit: int | None = None
    """It is refused if the chat has so many turns that are neither acked nor dead."""
    remember: bool = False
    """Whether the chat's next question quotes it."""
    resume_seconds: float = 0
    """For so long after its writer has gone, another may take it over."""
    max_tries: int = 1
    author: str = ""
    mentions: tuple[Person, ...] = ()


@dataclass(frozen=True)
class Turns:
    shards: Shards

    async def get(self, turn: str) -> TurnRecord | None:
        if not turn.isalnum():
            return None
        link = await self.shards.of_turn(turn)
        return record_in(turn, named(await link.script("read_turn", turn=turn)))

    async def with_earlier(self, turn: TurnRecord) -> list[TurnRecord]:
        """The turn, and then those from whose prompts it goes on, as far as they are kept."""
        turns = [turn]
        while turns[-1].resumes and (earlier := await self.get(turns[-1].resumes)):
            turns.append(earlier)
        return turns

    async def state(self, turn: str) -> TurnState | None:
        link = await self.shards.of_turn(turn)
        state: TurnState | None = await link.command("HGET", link.key("turn", turn), "state")
        return state

    async def open(
        self, chat: Address, turn: str, token: str, options: OpenOptions | None = None
    ) -> Attempt | None:
        """Starts a program's turn; None if someone with another token already has."""
        options = options or OpenOptions()
        link = self.shards.of_chat(chat)
        self.shards.remember(turn, link)
        with tracing.accepting(str(chat), turn) as span:
            opener = {"token": token, "worker": link.worker, "trace": span.trace or None}
            number = await link.admit(
                "open_program_turn",
                chat=str(chat),
                turn=turn,
                limit=options.limit,
                remember=options.remember,
                author=options.author or None,
                mentions=codec.dump(options.mentions) if options.mentions else None,
                resume=ms(options.resume_seconds) or None,
                max_tries=options.max_tries,
                **opener,
            )
        if number == "full":
            raise InboxFull.at(options.limit or 0, "turns already wait")
        return Attempt(turn, number, shard=link.shard) if number else None

    async def claim(
        self, limit: int, max_tries: int, occupancy: Occupancy | None = None, *, shard: int = 0
    ) -> tuple[list[Attempt], float]:
        """Starts a shard's jobs that are due. Also returns the seconds until its next one is."""
        link = self.shards[shard]
        claim_jobs = partial(
            link.script,
            "claim_jobs",
            worker=link.worker,
            limit=limit,
            max_tries=max_tries,
            occupancy=occupancy or Occupancy(),
            steady=link.steady,
        )
        if (reply := await claim_jobs()) == "ask":
            reply = await claim_jobs(jobs_elsewhere=await self._has_jobs_beside(link))
        claim = named(reply)
        failing = tuple(claim.failing_providers)
        attempts = [
            Attempt(
                each.turn,
                each.number,
                bool(each.taken_over),
                each.cell,
                failing,
                shard=shard,
                chat=each.chat,
                sender=each.sender,
            )
            for each in map(named, claim.attempts)
        ]
        for attempt in attempts:
            self.shards.remember(attempt.turn, link)
        return attempts, claim.next_in / 1000

    async def _has_jobs_beside(self, link: Link) -> bool:
        sizes = await self.shards.ask_reachable(
            lambda each: each.command("ZCARD", each.key("jobs"))
        )
        return any(size for each, size in sizes.items() if each is not link)

    async def doorbell(self, bell_shard: Link) -> int | None:
        """Waits up to a second for a new job on the bell shard's primary, and returns its shard."""
        rung = await bell_shard.command_alone("BLPOP", bell_shard.key("doorbell", "agent"), 1)
        return None if not rung else int(rung[1]) if self.shards.count else 0

    async def load(
        self, turn: str, turns: int, characters: int
    ) -> tuple[TurnRecord | None, list[list[ModelMessage]]]:
        """The turn, and the latest turns of its chat's history that fit, oldest first."""
        stored: TurnRecord | None = None
        entries: list[str] = []
        room, has_more = characters, True
        link = await self.shards.of_turn(turn)
        while has_more:
            page = named(
                await link.script(
                    "load_turn", turn=turn, skip=len(entries), turns=turns, bytes=room
                )
            )
            if not entries and (stored := record_in(turn, page)):
                state = {name: value for name, value in as_dict(page.conversation).items() if value}
                stored = stored.model_copy(
                    update={"conversation": Conversation.model_validate(state)}
                )
            for entry in page.history:
                if (room := room - len(entry)) >= 0:
                    entries.append(entry)
            has_more = page.has_more and room > 0
        return stored, [codec.load(list[ModelMessage], entry) for entry in reversed(entries)]

    async def give_back(self, attempt: Attempt) -> None:
        await self.shards[attempt.shard].script(
            "give_back", turn=attempt.turn, attempt=attempt.number
        )

    async def defer(self, attempt: Attempt) -> None:
        """Puts the turn back for a moment, since a fact that it needs is out of reach."""
        await self.shards[attempt.shard].script(
            "defer_job", turn=attempt.turn, attempt=attempt.number
        )

    async def postpone(
        self, attempt: Attempt, notice: Notice, retry_after: float, limit: float
    ) -> None:
        """Ends the attempt, and makes the turn due again after a pause, but no later than `limit`
        seconds after it began to wait. Its chat shows `notice` meanwhile."""
        await self.shards[attempt.shard].script(
            "postpone_job",
            turn=attempt.turn,
            attempt=attempt.number,
            text=str(notice),
            notice=codec.dump(notice),
            retry_after=ms(retry_after),
            limit=ms(limit),
            jitter=random.random(),
        )

    async def drop_job_counter(self, turn: str) -> None:
        """Deletes the count of runs that arq keeps for a job."""
        link = await self.shards.of_turn(turn)
        await link.command("DEL", link.key("job_tries", turn))

    async def publish(self, batches: Sequence[Batch]) -> list[PublishVerdict]:
        """Writes some batches of one shard, and returns a verdict for each.

        A final, or the use of an approval, is confirmed once it would survive a failover.
        """
        link = self.shards[batches[0].attempt.shard]
        arguments, finals = [batch.as_argument() for batch in batches], []
        for closing in (argument["closing"] for argument in arguments if "closing" in argument):
            finals.append(closing["final"])
            closing["final"] = 1 + len(finals)
        matters = finals or any((batch.fields or {}).get("approved_call") for batch in batches)
        async with link.confirming() if matters else nullcontext():
            return list(await link.script("publish", *finals, batches=arguments))


def record_in(turn: str, reply: SimpleNamespace) -> TurnRecord | None:
    """Reads a script's reply that has a turn's hash as `turn`, and its request's as `request`."""
    return TurnRecord.of(turn, as_dict(reply.turn), as_dict(reply.request))
