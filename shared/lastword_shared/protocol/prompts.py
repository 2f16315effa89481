"""What a turn asks of a person, and what they decide. See docs/approvals.md."""

import re
from dataclasses import dataclass, field
from typing import Literal

from lastword_shared.protocol.people import Person

MOST_PROMPTS = 10
"""A turn may end with this many."""
MOST_CHOICES = 10
LABEL_CHARACTERS = 64
PROMPT_CHARACTERS = 16_000
"""A prompt's text and its detail may have this many together, and so may an answer in words."""
DEFAULT_SECONDS = 86_400
LONGEST_SECONDS = 30 * 86_400

_ID = re.compile(r"([A-Za-z0-9]{1,48})-([0-9])")
_BUTTON_VALUE = re.compile(rf"({_ID.pattern}):([0-9])")

Outcome = Literal["answered", "expired", "cancelled"]
Means = Literal[
    "press", "reply", "api", "command", "terminal", "expiry", "question", "stop", "rule"
]
"""`stop` stands for /stop, /new and /retry, and `rule` for a change of who is to be asked."""

OPERATOR = "(the operator)"
"""As a prompt's one approver, this lets nobody in a chat decide it."""


@dataclass(frozen=True, slots=True)
class Choice:
    id: str
    """This is what the program that asked gets back."""
    label: str
    """This is what people see, as plain text."""


APPROVE = Choice("approve", "Approve")
DENY = Choice("deny", "Deny")


@dataclass(frozen=True, slots=True)
class Decision:
    outcome: Outcome
    means: Means
    choice: str = ""
    """It is the id of the choice, if one was made."""
    text: str = field(default="", repr=False)
    """It is the answer, if that was given in words."""
    by: Person = field(default_factory=Person)
    at: float = 0
    """The store sets this, in Unix seconds by the clock of Redis."""
    key: str = ""
    """It names the press, reply or request that decided, so that a repeat of it is known."""


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str = field(repr=False)
    """It is the question, as Markdown."""
    choices: tuple[Choice, ...] = ()
    detail: str = field(default="", repr=False)
    """It is shown under the question exactly as it is, such as the arguments of a call."""
    takes_text: bool = False
    """Whether any typed words are an answer."""
    approvers: tuple[str, ...] = ()
    """These are the ids of those who may answer. With none, any allowed user in the chat may."""
    ask_in: str = ""
    """It names the chat in which to ask, if that is not the turn's own."""
    expires_at: float = 0
    ref: str = ""
    """Whoever asks may keep a name of their own here, such as the id of an interrupt."""
    id: str = ""
    """The prompt gets this when its turn ends: the turn's id, a hyphen, and its place."""
    copy_of: str = ""
    """On the copy that is shown in `ask_in`, it is the id of the prompt that holds the decision."""
    decision: Decision | None = None
    tools: tuple[str, ...] = ()
    """These are the names of the tool that an approval would run, by which rules find it."""
    excluded: str = ""
    """It is the id of an asker who may not answer, though anyone else in the chat may."""
    replaces: str = ""
    """It is the id of the prompt in whose place this one is asked, under a changed rule."""

    @property
    def chosen(self) -> Choice | None:
        made = self.decision.choice if self.decision else ""
        return next((choice for choice in self.choices if choice.id == made), None)

    @property
    def is_approved(self) -> bool:
        return self.decision is not None and self.decision.choice == APPROVE.id

    @property
    def lets_it_go_on(self) -> bool:
        """Whether it was approved, or got any other answer than a refusal."""
        made = self.decision
        return made is not None and made.outcome == "answered" and made.choice != DENY.id

    @property
    def is_for_the_operator(self) -> bool:
        return self.approvers == (OPERATOR,)

    def allows(self, person: str) -> bool:
        if self.is_for_the_operator or (self.excluded and person == self.excluded):
            return False
        return not self.approvers or person in self.approvers


def prompt_id(turn: str, place: int) -> str:
    return f"{turn}-{place}"


def read_prompt_id(text: str) -> tuple[str, int] | None:
    """Returns the turn and the prompt's place in it, or None if this is no prompt's id."""
    found = _ID.fullmatch(text)
    return (found[1], int(found[2])) if found else None


def button_value(prompt: str, place: int) -> str:
    """What the button of a prompt's choice carries: at most 52 bytes of `[A-Za-z0-9:-]`."""
    return f"{prompt}:{place}"


def read_button_value(value: str) -> tuple[str, int] | None:
    """Returns the prompt's id and the choice's place, or None if no button of ours has it."""
    found = _BUTTON_VALUE.fullmatch(value)
    return (found[1], int(found[4])) if found else None
