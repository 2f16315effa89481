"""A turn as Redis stores it, and the ways in which its state may change."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json, SkipValidation

from lastword_shared import codec
from lastword_shared.model.address import Person
from lastword_shared.model.events import BASE_VERSION, Final, Media
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.model.request import Attachment, Passage, StoredMessage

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
    Transition("reopen", "delivered", "finished"),  # For a decision, or a fenced worker's write.
)

QUESTION_FIELDS = (
    "kind",
    "question",
    "message",
    "attachments",
    "sender",
    "reply_to",
    "agent",
    "sent",
    "trace",
    "asked_at",
)
"""These fields of a turn say what was asked. A turn that asks the same again gets a copy."""

Moment = Annotated[float, BeforeValidator(lambda milliseconds: int(milliseconds) / 1000)]
"""Unix seconds by the clock of Redis. The hash holds it in milliseconds."""


class TurnRecord(BaseModel):
    """A turn's hash. To read another field of it, declare that field here with a default."""

    # The fields hold message text, which must not reach a log inside an error or a repr.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    id: str
    v: int = BASE_VERSION
    chat: str = ""
    state: SkipValidation[TurnState] = "queued"
    """A newer version may store a state that this one does not know."""
    source: str = ""
    """Who writes the answer: `agent`, `outside`, `notice` or `retry`."""
    about: str = ""
    """It is `ACCOUNT:PERSON` on a notice or a prompt's copy that is erased with that person."""

    # The question.
    kind: str = ""
    """It is `question`, `new` or `too long`."""
    question: str = ""
    message_json: str = Field("", validation_alias="message")
    attachments: Json[tuple[Media, ...]] = ()
    sender: str = ""
    reply_to: str = ""
    agent: str = ""
    """It names the entry of `agents` that is to answer."""
    sent: str = ""
    """The ids of the turns that programs sent to the chat before it, with spaces between them."""
    asked_at: Moment | None = None
    """When its question was first accepted, which may have been as an earlier turn."""
    scheduled_for: Moment | None = None
    hold_until: Moment | None = None
    revision: int = 0
    """It counts the edits and the parts that have changed the question."""
    trace: str = ""
    """It names the span that accepted the turn, if that was traced."""

    # The writing of the answer.
    attempt: int = 0
    attempts: tuple[tuple[Moment, str], ...] = ()
    """When each attempt began, and on which worker."""
    tries: int = 0
    losses: int = 0
    """How many attempts in a row were lost with their process, before the current one."""
    tool: str = ""
    """The tool that runs after the last checkpoint, if any."""
    approved_call: str = ""
    """It is set while something that was approved may be running."""
    sent_to_agent: bool = False
    """Whether an outside agent may have begun a run for it, so that another needs a new thread."""
    waiting_since: Moment | None = None
    """Since then no model has been there to answer."""
    seq: int = 0
    start_id: str = ""
    lease_until: Moment | None = None
    resume_ms: int = 0
    """For so long after its lease, an outside agent's turn waits for the next try."""
    checkpoint: str = ""
    kept: Json[dict[str, str]] = {}
    """What an agent keeps with the conversation. It comes from the chat when a job is loaded."""
    chat_erased_at: str = ""
    """When a person was last erased from the chat. It too comes from there."""
    final_json: str = Field("", validation_alias="final")
    status: str = ""
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    error: str = ""

    # Messages that steer an answer.
    remarks: str = ""
    """The turns that came to steer this one, with spaces between them."""
    heard: Json[dict[str, int]] = {}
    """Those that its final answers, each with the revision that was read."""
    remark_on: str = ""
    """It names the turn that this one came to steer."""

    # What it asks of a person, and what was decided for it.
    prompts_json: tuple[tuple[str, str], ...] = ()
    """Each prompt and its decision, from the fields `prompt:N` and `decision:N`."""
    resumed_as: str = ""
    resumes: str = ""
    """It names the turn whose prompts were decided, and from whose state this one goes on."""
    decided_json: Json[tuple[tuple[Prompt, Decision], ...]] = Field((), validation_alias="decided")
    spent: Json[dict[str, tuple[str, str]]] = {}
    """The approvals that this question and those that it retries have used. Under each prompt's id
    it has the tool, if one was named, and a digest of what was asked."""

    # Its delivery. The two preferences are as the chat had them when the turn began.
    stream: bool | None = None
    reasoning: bool | None = None
    receipts: str = ""
    reason: str = ""
    """Why it is a dead letter."""
    retry_of: str = ""
    retried_as: str = ""
    asked_again_as: str = ""

    # Its milestones.
    accepted_at: Moment = 0
    first_text_at: Moment | None = None
    stopped_at: Moment | None = Field(None, validation_alias="stop")
    finished_at: Moment | None = None
    acked_at: Moment | None = None
    dead_at: Moment | None = None
    dropped_at: Moment | None = None
    erased_at: Moment | None = None
    """Its answer was erased then, since its question quoted someone who was."""

    @classmethod
    def of(cls, turn: str, fields: Mapping[str, str]) -> Self | None:
        """Reads a turn's hash. Returns None if there is no such turn."""
        if "state" not in fields:
            return None
        names = (f"attempt:{number + 1}" for number in range(int(fields.get("attempt", 0))))
        attempts = [fields[name].split(" ", 1) for name in names if name in fields]
        prompts = [
            (fields[f"prompt:{place}"], fields.get(f"decision:{place}", ""))
            for place in range(int(fields.get("prompts", 0)))
        ]
        more = {"id": turn, "attempts": attempts, "prompts_json": prompts}
        return cls.model_validate({**fields, **more})

    @property
    def settled(self) -> bool:
        return self.state in ("delivered", "dead")

    @property
    def first_asked_at(self) -> float:
        """An erasure from this moment on covers the turn."""
        return self.asked_at or self.accepted_at

    @property
    def is_asking(self) -> bool:
        """Whether one of its prompts has no decision yet."""
        return any(not decision for _, decision in self.prompts_json)

    @property
    def waited(self) -> float:
        """The seconds for which it had waited for a model when its latest attempt began."""
        return max(0, self.attempts[-1][0] - self.waiting_since) if self.waiting_since else 0

    @cached_property
    def message(self) -> StoredMessage:
        """What was asked. A program, a terminal and version 1 store only text and pictures."""
        if self.message_json:
            return codec.load(StoredMessage, self.message_json)
        files = tuple(Attachment(media.ref, media.name, media.mime) for media in self.attachments)
        own = Passage("own", self.question, files)
        return StoredMessage((own,), self.accepted_at, Person(self.sender))

    @cached_property
    def final(self) -> Final | None:
        """It is parsed on demand, so that a turn with a damaged final can still be looked at."""
        final = codec.load(Final, self.final_json) if self.final_json else None
        return replace(final, prompts=self.prompts) if final and self.prompts else final

    @cached_property
    def prompts(self) -> tuple[Prompt, ...]:
        """The prompts with which it ended, each with its decision if it has one."""
        return tuple(read_prompt(*stored) for stored in self.prompts_json)

    @property
    def decided(self) -> tuple[Prompt, ...]:
        """The prompts of the turn that this one resumes, each with its decision."""
        return tuple(replace(prompt, decision=made) for prompt, made in self.decided_json)

    def streams(self, by_default: bool) -> bool:
        return by_default if self.stream is None else self.stream

    def shows_reasoning(self, by_default: bool) -> bool:
        return by_default if self.reasoning is None else self.reasoning

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("id", self.id), ("state", self.state)]


def read_prompt(prompt: str, decision: str | None) -> Prompt:
    """A stored prompt never changes, so its decision has a field of its own."""
    made = codec.load(Decision, decision) if decision else None
    return replace(codec.load(Prompt, prompt), decision=made)
