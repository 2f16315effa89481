"""The seam between what produces an answer and the attempt that runs it.

A responder only answers. The attempt around it keeps the lease and the deadline, stops it, waits
out a passing fault, and stores the final and the history.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol, runtime_checkable

from lastword_producer.writing.writer import Writer
from lastword_shared.model.events import Media, Segment, Status, Tool
from lastword_shared.model.hand_over import HandOver
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.model.offers import Offers
from lastword_shared.model.prompts import Prompt
from lastword_shared.model.steps import Steps
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import ENGLISH, Notice, Wording
from lastword_shared.settings.terms import Terms
from .failures import FailureKind, Health
from .model_request import ModelRequest, size

CHARACTERS_PER_TOKEN = 4


@dataclass(slots=True)
class OpenRun:
    """A run of an outside agent that may be going on by itself."""

    id: str
    is_offered: bool = False
    """Whether the agent has said that it can be rejoined."""
    after: str = ""
    """The checkpoint has its events up to the tool result with this id."""


@dataclass(slots=True)
class Exchange:
    """Where a question stands with an outside agent."""

    thread: str = ""
    runs: int = 0
    """So many have reached a tool since the question, or since its last decisions."""
    interrupts: list[dict[str, Any]] = field(default_factory=list)
    """Those that the latest prompts stand for, until a broken run has used their decisions."""
    approved: dict[str, bool] = field(default_factory=dict)
    """Whether each interrupt before those was approved, by its id."""
    results: int = 0
    """So many tool results had come when the latest prompts were made."""
    expiries: int = 0
    """So many times in a row have its prompts expired."""
    calls: dict[str, list[str]] = field(default_factory=dict)
    """The ids of the calls that each of the latest prompts is about, by its ref."""
    shown_calls: list[str] = field(default_factory=list)
    """The ids of the calls that the chat had seen begin when the latest prompts were made."""
    begun: list[str] = field(default_factory=list)
    """The tools that the latest run has begun, of which the chat is told if it starts again."""
    repeated_at: int = 0
    """The thread was begun after a break, with so many of the turn's messages."""
    erased_at: str = ""
    """It is the chat's latest erasure from before the thread was taken up."""
    run: OpenRun | None = None
    has_sent_a_run: bool = False
    """Until this is stored, a turn that was sent may have its first run open."""

    @property
    def can_rejoin(self) -> bool:
        return self.run is not None and self.run.is_offered

    @property
    def has_begun(self) -> bool:
        """Whether the checkpoint has a newer thread and state than the chat."""
        return self.runs > 0 or self.can_rejoin


@dataclass(slots=True)
class Checkpoint:
    """All that a later attempt needs to go on from the last reply or tool result."""

    messages: list[ModelMessage] = field(default_factory=list)
    """The question, and everything since."""
    segments: list[Segment] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    """Those that have run since the last segment."""
    steps: Steps = field(default_factory=Steps)
    offers: Offers = field(default_factory=Offers)
    """They come under the answer, and so wait for the end of any pause."""
    tool_files: dict[str, list[Media]] = field(default_factory=dict)
    """The stored files that the model sees of each result, by the place of its message."""
    approved_call: str = ""
    """It is the ref of an approved call that has begun, and must not run a second time."""
    never_ran: list[str] = field(default_factory=list)
    """These are the ids of calls that the chat was shown, though no tool began for them."""
    ran_again: list[str] = field(default_factory=list)
    """These tools were run again, since an attempt was lost in them."""
    remarks: dict[str, int] = field(default_factory=dict)
    """The turns whose words are among the messages, each with the revision that was read."""
    agent: str = ""
    """It names the entry of `agents` that has begun to answer."""
    exchange: Exchange = field(default_factory=Exchange)
    kept: dict[str, str] = field(default_factory=dict)
    """It is stored with the final, and the chat's next turn finds it in its conversation."""
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated_input_tokens: int = 0
    estimated_output_tokens: int = 0
    """These two are for the replies whose server gave no figures."""

    def as_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


class Remark(NamedTuple):
    """A message that came to steer an answer."""

    turn: str
    revision: int
    message: ModelMessage


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a responder is given for one attempt."""

    turn: TurnRecord
    history: Sequence[Sequence[ModelMessage]]
    """The chat's earlier turns, oldest first."""
    files: Sequence[File]
    """The question's pictures and documents. A document has its `text`, and may have no bytes."""
    checkpoint: Checkpoint
    """The responder adds its messages and its usage to this, and the history is made from it."""
    writer: Writer
    health: Health
    save_checkpoint: Callable[..., Awaitable[None]]
    """Stores the checkpoint and the closed segments, so that a later attempt goes on from there.
    With `is_progress=False` it stores no segment, and the turn's tries and wait go on."""
    load_file: Callable[[Media], Awaitable[File]]
    """Reads one of the turn's stored files."""
    read_file: Callable[[File], Awaitable[File]]
    """Makes a tool's file into what a model takes, as is done with a person's."""
    hear_remarks: Callable[[], Awaitable[None]]
    """Adds to the messages what the asker has written since, to steer the answer. Call it just
    before a model is asked. What is never heard gets a turn of its own."""
    list_remarks: Callable[[], Awaitable[list[Remark]]]
    """Reads those that are not yet in the checkpoint's `remarks`, and adds none."""
    note_life: Callable[[], Awaitable[None]]
    """Starts the turn's tries and its wait afresh, without a checkpoint."""
    ending: asyncio.Event
    """It is set before a cancellation that ends the turn. After any other, a worker takes over."""
    hand_over: Callable[[HandOver], Awaitable[None]]
    """Pauses the turn's chat, or takes that back. The answer goes on either way."""
    terms: Terms
    """They are the account's, as they stood when this attempt began."""
    language: str = ""
    """It is the account's or else the asker's, as a tag such as `pt-BR`, if either is known."""
    wording: Wording = ENGLISH
    """It words the bot's own lines within an answer, which are stored as text."""

    @property
    def conversation_id(self) -> str:
        """The id by which an agent with a memory of its own knows the conversation, until /new.

        A conversation is named after its first turn, and so is its first thread.
        """
        turn, state = self.turn, self.checkpoint
        names = (
            turn.conversation.kept.get("conversation"),
            state.kept.get("conversation"),
            turn.conversation.kept.get("thread"),
            turn.resumes and state.exchange.thread,
            self.history and self.history[0][0].turn,
        )
        return next((name for name in names if isinstance(name, str) and name), turn.id)


@dataclass(frozen=True, slots=True)
class Ending:
    """The turn ends with what has been written."""

    status: Status
    notice: Notice | None = None
    error: str = ""
    """This is for the operator, and never reaches the chat."""
    remembered: bool = True
    """It is false for a question that would make every later turn fail too."""
    prompts: tuple[Prompt, ...] = ()
    """With these, the checkpoint is kept and the history is left as it is. Once each has a
    decision, a new turn goes on from that checkpoint, and finds them in its `resumed_prompts`."""


@dataclass(frozen=True, slots=True)
class PassingFault:
    """There is no answer now, but another attempt from the last checkpoint may well get one."""

    cause: Notice
    """This sentence tells the chat what it waits for."""
    ending: Ending
    """The turn ends so if it may wait no longer."""
    retry_after: float = 0


class Responder(Protocol):
    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        """Writes the rest of the answer. It is cancelled at a stop and at the turn's deadline."""


@runtime_checkable
class RunStopper(Protocol):
    """A responder whose work can outlast an attempt."""

    async def stop_run(self, state: Checkpoint, terms: Terms) -> bool:
        """Stops the exchange's run. Returns False if that goes on, and was out of reach."""


def outcome_of_failure(
    kind: FailureKind,
    words: tuple[Notice, Notice],
    error: str,
    retry_after: float,
    *,
    may_be_remembered: bool = True,
) -> Ending | PassingFault:
    """Fails the turn, or has it wait if the fault may pass. `words` are a cause and its remedy."""
    cause, remedy = words
    notice = Notice("parts.warning", cause=cause, remedy=remedy)
    ending = Ending("failed", notice, error, may_be_remembered and not kind.blames_the_request)
    return PassingFault(cause, ending, retry_after) if kind.passing else ending


def add_estimate(state: Checkpoint, request: ModelRequest, reply: ModelMessage) -> None:
    """Counts a reply whose server gave no figures, or that was cut off before they came."""
    written = len(reply.text) + sum(len(call.name + call.arguments) for call in reply.calls)
    state.estimated_input_tokens += _tokens(len(request.system) + size(request))
    state.estimated_output_tokens += _tokens(written)


def _tokens(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)
