"""A turn as Redis stores it, and the ways in which its state may change."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json

from lastword_shared import codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import InvalidInput
from .address import Person
from .checkpoints import change_fields, with_changes
from .events import Final
from .model_text import word_plainly
from .prompts import Decision, Prompt
from .receipts import Receipt, Receipts
from .request import StoredMessage

NO_REPLY = "NO_REPLY"
"""A model cannot well write nothing, so this answer stands for that where a turn may be silent."""
AROUND_NO_REPLY = " \r\n.`*"

TurnState = Literal["scheduled", "queued", "running", "finished", "delivered", "dead"]


class Transition(NamedTuple):
    name: str
    before: TurnState | None
    """It is None for a turn that does not exist yet."""
    after: TurnState


# A script changes a state only by calling `move(turn, name)`, which refuses any change that has no
# row here. The proof checks every write to a turn's state against the same rows.
TRANSITIONS = (
    Transition("accept", None, "queued"),
    Transition("schedule", None, "scheduled"),
    Transition("accept", "scheduled", "queued"),  # Its time has come.
    Transition("start", "queued", "running"),
    Transition("start", "running", "running"),  # A new attempt takes over from a lost one.
    Transition("finish", "running", "finished"),
    Transition("ack", "finished", "delivered"),
    Transition("give_up", "finished", "dead"),
    Transition("reopen", "delivered", "finished"),  # For a decision, or a late report.
)


Moment = Annotated[float, BeforeValidator(lambda milliseconds: int(milliseconds) / 1000)]
"""Unix seconds by the clock of Redis. The hash holds it in milliseconds."""


class _Record(BaseModel):
    # The fields hold message text, which must not reach a log inside an error or a repr.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in ("id", "state") if hasattr(self, name)]


class Request(_Record):
    """What was asked. It has a hash of its own, to which every turn that answers it points.

    Only scripts read its `chat`, and its `missed_people`: digests of the people in `missed`.
    """

    id: str
    """It is that of the turn that first asked it, among whose files its own are."""
    kind: str = ""
    """It is `question`, `new`, `too long` or `deleted`, and empty if nobody asked for the turn."""
    sender: str = ""
    message_json: str = Field("", validation_alias="message")
    reply_to: str = ""
    """The platform's message to which the answer replies."""
    language: str = ""
    """The account's setting or else the asker's own, as a tag such as `pt-BR`, if known."""
    agent: str = ""
    """It names the entry of `agents` that is to answer."""
    sent: str = ""
    """The ids of the turns that programs sent to the chat before it, with spaces between them."""
    missed: str = ""
    """The same for the turns that the agent had missed: those of a pause, and those of staff."""
    asked_at: Moment | None = None
    marks: str = ""
    """The platform's messages that make it up, one to a line."""
    revision: int = 0
    """It counts the edits and the parts that have changed it."""
    shared_with: str = ""
    """The latest turns that point to it, with spaces between them."""
    trace: str = ""
    """It names the span that accepted it, if that was traced."""


class Progress(_Record):
    """How far the answer has been written. The scripts keep these fields beside it:

    changes, version  the number of fields `change:N`, and a mark of the checkpoint's last write
    steps_id          the id of its `steps` event
    calls:N           how many of that attempt's tool calls are in the journal
    begun_by          the name of the token that began it, if that was made at run time
    has_paused        that it has paused its chat itself
    people            digests of the people in a turn that was missed in a pause
    rating:X, raters  each person's rating, under a digest of them, and how many have rated it
    was_refused       that a model has once refused the question that quoted such a turn
    """

    # Who writes it.
    attempt: int = 0
    attempts: tuple[tuple[Moment, str], ...] = ()
    """When each attempt began, and on which worker, from the fields `attempt:N`."""
    tries: int = 0
    """The turn is given up if it is lost with `agent.max_tries` here. A program's turn counts its
    tries. An agent's has 1, until `claim_jobs.lua` finds by its losses that this is its last."""

    losses: int = 0
    """How many attempts in a row were lost with their process, before the current one."""
    lease_until: Moment | None = None
    hold_until: Moment | None = None
    """Until then it waits for the rest of a long message."""
    waiting_since: Moment | None = None
    """Since then no model has been there to answer."""
    opened_by: str = ""
    """The fencing token of the program that writes it."""
    resume_ms: int = 0
    """For so long after its lease, a program's turn waits for the next try."""
    stopped_at: Moment | None = Field(None, validation_alias="stop")
    taken_over_at: Moment | None = None
    """It was stopped then by a pause of its chat."""

    # What has been written.
    seq: int = 0
    """The number of its last event. `start_id` and `final_id` are ids in the chat's stream."""
    start_id: str = ""
    first_text_at: Moment | None = None
    checkpoint: str = ""
    """It is read with the fields `change:N` applied."""
    tool: str = ""
    """The tool that runs after the last checkpoint, if any."""
    sent_to_agent: bool = False
    """Whether an outside agent may have begun a run for it, so that another needs a new thread."""
    rejoinable: bool = False
    """Whether that run goes on without a worker, so that even a stop takes an attempt."""
    remarks: str = ""
    """The turns that came to steer this one, with spaces between them."""
    heard: Json[dict[str, int]] = {}
    """Those that its final answers, each with the revision that was read."""

    # How it ended.
    final_json: str = Field("", validation_alias="final")
    final_id: str = ""
    status: str = ""
    finished_at: Moment | None = None
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    error: str = ""
    erased_at: Moment | None = None
    """Its answer was erased then, since its question quoted someone who was."""

    @property
    def waited(self) -> float:
        """The seconds for which it had waited for a model when its latest attempt began."""
        return max(0, self.attempts[-1][0] - self.waiting_since) if self.waiting_since else 0


class Prompting(_Record):
    """The part of a turn's progress that waits for people, or goes on from their decisions.

    In the hash, `prompts` counts the prompts, and `owner:N` says whose next question cancels one.
    `decided_at` is the time of the latest decision.
    """

    prompts_json: tuple[tuple[str, str], ...] = ()
    """The prompts with which this turn ended, from the fields `prompt:N` and `decision:N`."""
    undecided: int = 0
    """The turn does not expire while any of its prompts is open."""
    saved: str = ""
    resume_as: str = ""
    """These two are the checkpoint and the id of the turn that will go on after the decisions."""
    decided: Json[tuple[tuple[Prompt, Decision], ...]] = ()
    """The prompts and decisions of the earlier turn, which this one resumes."""
    carried: Json[tuple[tuple[Prompt, Decision], ...]] = ()
    """Those of them that stand while another is asked again."""
    spent: Json[dict[str, tuple[str, str]]] = {}
    """The approvals that its request has used. Under each prompt's id it has the tool, if one was
    named, and a digest of what was asked."""
    approved_call: str = ""
    """It is set while something that was approved may be running."""


class DeliveryRecord(_Record):
    """What the chat has of the turn."""

    stream: bool | None = None
    reasoning: bool | None = None
    language: str = ""
    """These three are the chat's preferences as they were when the turn began."""
    mentions: Json[tuple[Person, ...]] = ()
    """The people whom its first message alerts."""
    receipts: str = ""
    """As JSON: each page's message id and digest, the call in flight and the last error."""
    touched: str = ""
    """The messages that workers wrote after they had lost the chat, or that did not arrive."""
    acked_at: Moment | None = None
    dead_at: Moment | None = None
    reason: str = ""
    """Why it is a dead letter."""
    dropped_at: Moment | None = None

    @property
    def pages(self) -> tuple[Receipt, ...]:
        """The receipts of the messages that show it. Raises ValueError if they are damaged."""
        return codec.load(Receipts, self.receipts or "{}").pages

    @property
    def message_ids(self) -> list[str]:
        return [page.message_id for page in self.pages if page.message_id]

    def streams(self, by_default: bool) -> bool:
        return by_default if self.stream is None else self.stream

    def shows_reasoning(self, by_default: bool) -> bool:
        return by_default if self.reasoning is None else self.reasoning


class Conversation(_Record):
    """What an attempt needs of its chat's state. That hash also has these fields:

    owner, token, lease_until  the lease of the delivery worker that holds the chat
    listening                  that the owner wants its bell rung for any new text
    call                       the kind of call that the owner is making
    not_before                 when a worker may next take the chat
    answering                  the turn that the agent is on
    paused, pause_*            its pause, as store/intake/pauses.py describes it
    sent                       the turns that programs have sent since the last question
    thread_read_until          how far the thread has been quoted
    stream, reasoning          what `/stream` and `/reasoning` have set
    language                   in a direct chat, the language of its last question
    new_at                     when `/new` last came
    only_person                the person with whom it is erased. It is empty for a shared chat
    """

    kept: Json[dict[str, str]] = {}
    """What an outside agent keeps with the conversation."""
    erased_at: str = ""
    """When a person was last erased from the chat."""


class TurnRecord(_Record):
    """A turn is a request, its progress and its delivery. The last two lie in the turn's hash.

    store/includes/scheduled.lua describes the further fields of a scheduled turn.
    """

    id: str
    chat: str = ""
    state: TurnState = "queued"
    source: str = ""
    """Who writes the answer: `agent`, `outside` for a program, `notice` or `retry`."""
    author: str = ""
    """The name under which one of the staff wrote it. Its source is then `outside`."""
    about: str = ""
    """It is `ACCOUNT:PERSON` on a notice, a prompt's copy or a scheduled turn that is erased with
    that person."""
    accepted_at: Moment = 0
    missed_at: Moment | None = None
    """Its question met a paused chat then, so it ended with no answer."""
    scheduled_for: Moment | None = None
    cron: str = ""
    time_zone: str = ""
    """With these two it recurs. It then stays scheduled, and each firing is a turn of its own."""
    resends_answer: bool = False
    """Whether it delivers a dead letter that was an agent's answer."""

    # Each of these names another turn.
    firing_of: str = ""
    resumes: str = ""
    resumed_as: str = ""
    retry_of: str = ""
    """The dead or failed turn that it repeats."""
    retried_as: str = ""
    """The turn that delivers it again."""
    asked_again_as: str = ""
    remark_on: str = ""
    """The turn that it came to steer. `answered_in` then names the turn that has its answer."""
    answered_in: str = ""

    request: Request
    progress: Progress
    prompting: Prompting
    delivery: DeliveryRecord
    conversation: Conversation = Conversation()
    """It is read only for an attempt."""

    @classmethod
    def of(
        cls, turn: str, fields: Mapping[str, str], request: Mapping[str, str] | None = None
    ) -> Self | None:
        """Reads a turn's hash, and that of its request. Returns None if there is no such turn."""
        if "state" not in fields:
            return None
        names = (f"attempt:{number + 1}" for number in range(int(fields.get("attempt", 0))))
        attempts = [fields[name].split(" ", 1) for name in names if name in fields]
        prompts = [
            (fields[f"prompt:{place}"], fields.get(f"decision:{place}", ""))
            for place in range(int(fields.get("prompts", 0)))
        ]
        progress: dict[str, object] = {**fields, "attempts": attempts}
        if changes := [fields[name] for name in change_fields(fields)]:
            progress["checkpoint"] = with_changes(fields["checkpoint"], changes)
        records = {
            "request": {**(request or {}), "id": fields.get("request", turn)},
            "progress": progress,
            "prompting": {**fields, "prompts_json": prompts},
            "delivery": fields,
        }
        return cls.model_validate({**fields, "id": turn, **records})

    @property
    def settled(self) -> bool:
        return self.state in ("delivered", "dead")

    @property
    def language(self) -> str:
        """That of whoever it answers, as a tag. It is empty if nobody has told it."""
        return self.request.language or self.delivery.language

    @property
    def first_asked_at(self) -> float:
        """An erasure from this moment on covers the turn."""
        return self.request.asked_at or self.accepted_at

    @property
    def is_an_answer(self) -> bool:
        """Whether an agent has written it, to answer a question."""
        return self.request.kind == "question" or self.resends_answer

    @property
    def may_stay_silent(self) -> bool:
        """Nobody waits for the answer to a scheduled question, so it may have none."""
        return self.source == "agent" and self.scheduled_for is not None

    @property
    def has_open_prompts(self) -> bool:
        return any(not decision for _, decision in self.prompting.prompts_json)

    @cached_property
    def message(self) -> StoredMessage:
        """What was asked. A program's question gets the time at which it was first accepted."""
        if not self.request.message_json:
            return StoredMessage((), self.accepted_at)
        message = codec.load(StoredMessage, self.request.message_json)
        return message if message.sent_at else replace(message, sent_at=self.first_asked_at)

    @property
    def question(self) -> str:
        """Its message as plain text, for an operator."""
        return word_plainly(self.message)

    @cached_property
    def final(self) -> Final | None:
        """It is parsed on demand, so that a turn with a damaged final can still be looked at."""
        stored = self.progress.final_json
        final = codec.load(Final, stored) if stored else None
        return replace(final, prompts=self.prompts) if final and self.prompts else final

    @cached_property
    def prompts(self) -> tuple[Prompt, ...]:
        """The prompts with which it ended, each with its decision if it has one."""
        return tuple(read_prompt(*stored) for stored in self.prompting.prompts_json)

    @property
    def resumed_prompts(self) -> tuple[Prompt, ...]:
        """The prompts of the turn that this one resumes, each with its decision."""
        return tuple(replace(prompt, decision=made) for prompt, made in self.prompting.decided)


def read_prompt(prompt: str, decision: str | None) -> Prompt:
    """A stored prompt never changes, so its decision has a field of its own."""
    made = codec.load(Decision, decision) if decision else None
    return replace(codec.load(Prompt, prompt), decision=made)


KEY_CHARACTERS = 256


def as_key(text: str) -> str:
    """The text, or its digest if it is too long for a key, as a platform's ids may make it."""
    is_short = len(text) <= KEY_CHARACTERS
    return text if is_short else hashlib.sha256(text.encode(errors="replace")).hexdigest()


def turn_id(chat: str, key: str | None) -> str:
    """A key names one turn of one chat, which is all that deduplication takes."""
    if key is None:
        return secrets.token_hex(10)
    if not 0 < len(key) <= KEY_CHARACTERS:
        raise InvalidInput(f"a key has 1 to {KEY_CHARACTERS} characters, not {len(key)}")
    return hashlib.sha256(valid_text(f"{chat} {key}").encode()).hexdigest()[:20]


def turn_of_copy(prompt: Prompt) -> str:
    """The turn that shows a prompt in its approvers' chat."""
    return turn_id(prompt.ask_in, f"prompt:{prompt.id}")
