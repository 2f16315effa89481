"""Who takes part in a history, and the record of what they have said, seen and done.

Every name, message and file has a mark that occurs nowhere else, such as `Ann004` or `word017`.
So any text tells whose words it holds.
"""

import math
import re
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from lastword_shared.model.address import Address, Person
from lastword_shared.model.turn import turn_id
from tests.proof.agents import now

WORLD = ContextVar("world")
"""The product builds its platforms and tools by their names, and they find their history here."""

IDS = ("ann", "bob", "mia", "max")
"""Every account has these, and they are different people on each. Mia and Max are managers."""
GUARDED = ("send_mail", "refund", "wire_money")
ANSWER_WORDS = 4
PAUSE = "a pause"
MARK = re.compile(rf"(?:word|file|{'|'.join(map(str.title, IDS))})\d{{3}}")


@dataclass(eq=False)
class Customer:
    """Whoever is behind an account. One who comes later may be given the same name."""

    account: str
    token: str
    agent: str
    people: dict[str, "Someone"] = field(default_factory=dict)
    is_removed: bool = False

    @property
    def has_own_agent(self):
        """Such an agent is known by its system prompt, which is the customer's token."""
        return self.agent == self.token

    def __str__(self):
        return self.account


@dataclass(eq=False)
class Someone:
    """After an erasure, the same id comes back as someone with a new name."""

    customer: Customer
    id: str
    name: str
    is_denied: bool = False
    let_back_at: float = 0
    is_flooding: bool = False

    @property
    def person(self):
        return Person(self.id, self.name)

    def __str__(self):
        return self.name


@dataclass(eq=False)
class Chat:
    customer: Customer
    address: Address
    member_ids: tuple[str, ...]
    said: list["Said"] = field(default_factory=list)
    shown: dict[str, "Shown"] = field(default_factory=dict)
    """The bot's messages by their ids, oldest first."""
    fresh_starts: list["Someone"] = field(default_factory=list)
    """Who has sent each `/new`."""
    pauses: list["Pause"] = field(default_factory=list)

    @property
    def members(self):
        return [self.customer.people[each] for each in self.member_ids]

    @property
    def is_group(self):
        return len(self.member_ids) > 1

    @property
    def is_hosted(self):
        return self.address.account == "web"

    @property
    def text(self):
        return "\n".join(message.text for message in self.shown.values())

    @property
    def questions(self):
        return [said for said in self.said if said.is_question]

    @property
    def open_prompts(self):
        return [message for message in self.shown.values() if message.buttons]

    def is_alone_with(self, someone):
        """A hosted chat counts as one person's for as long as nobody else has written there."""
        has_others = any(
            said.by not in (None, someone) and not said.is_erased for said in self.said
        )
        return someone in self.members and (
            not self.is_group or (self.is_hosted and not has_others)
        )

    def __str__(self):
        return str(self.address)


@dataclass(eq=False)
class Said:
    """A message with a mark: a question to the bot, or talk among people."""

    number: int
    chat: Chat
    by: Someone | None
    """A question that a program has scheduled is nobody's."""
    is_question: bool = True
    tools: tuple[str, ...] = ()
    """The agent calls these before it answers."""
    file: bytes = b""
    quotes: "Said | None" = None
    is_a_reply: bool = False
    """It replies to the answer to what it quotes."""
    is_costly: bool = False
    """Its answer uses up its asker's daily cap."""
    at: float = field(default_factory=now)

    is_accepted: bool = False
    is_erased: bool = False
    is_deleted: bool = False
    is_barred: bool = False
    """It was asked by someone who was denied or capped, so no agent may answer it."""
    excuse: str = ""
    """What happened that may rightly cost it its whole answer."""
    retries: int = 0
    found_chat_idle: bool = False
    conversation: int = 0
    waits_for: set["Call"] = field(default_factory=set)
    """The guarded calls of its turn, which may be those of a question that it steers."""
    read_with: set[str] = field(default_factory=set)
    """The marks of all that came with it to the agent, such as quotations."""
    failed_after: str = ""
    """The tool whose result made the model fail."""
    answered_at: float | None = None

    @property
    def id(self):
        return f"m{self.number}"

    @property
    def word(self):
        return f"word{self.number:03}"

    @property
    def file_mark(self):
        return f"file{self.number:03}"

    @property
    def turn(self):
        return turn_id(str(self.chat), f"{'q_' * bool(self.chat.is_hosted and self.by)}{self.id}")

    @property
    def marks(self):
        return {self.word, self.file_mark} if self.file else {self.word}

    @property
    def has_met_a_pause(self):
        """Whether staff had its chat at some time before it was answered."""
        return any(
            self.at <= each.until and each.since <= (self.answered_at or math.inf) + 1
            for each in self.chat.pauses
        )

    @property
    def answer(self):
        return [f"answer{self.number:03}.{place}" for place in range(ANSWER_WORDS)]

    def __str__(self):
        return self.word


class Call(NamedTuple):
    tool: str
    word: str

    def __str__(self):
        return f"{self.tool}({self.word})"


@dataclass(eq=False)
class Shown:
    """A message of the bot's."""

    chat: Chat
    id: str
    turn: str
    text: str = ""
    buttons: tuple = ()
    first_buttons: tuple = ()
    """A screen that is behind still has these."""
    offers: tuple = ()
    """Its suggested replies and its thumbs."""
    at: float = field(default_factory=now)
    is_refused: bool = False
    """A press on its Deny has counted."""

    @property
    def calls(self):
        """Those that it asks about, if it is a prompt."""
        words = sorted(set(re.findall(r"word\d{3}", self.text)))
        return [Call(tool, word) for tool in GUARDED if tool in self.text for word in words]


class Approval(NamedTuple):
    """Someone who may decide a call has meant to approve it, as this prompt showed it."""

    call: Call
    prompt: Shown
    text: str
    at: float


@dataclass
class Run:
    """A tool has had its effect."""

    call: Call
    at: float = field(default_factory=now)
    has_returned: bool = False


@dataclass
class Reading:
    """A model or an outside agent was given a conversation."""

    agent: str
    questions: list[Said]
    """Those that it is to answer."""
    marks: set[str]
    earlier: list[Said]
    """The questions in its history."""
    has_unanswered_call: bool
    at: float = field(default_factory=now)


class Reminder(NamedTuple):
    """A message that recurs, which a program has set for someone."""

    said: Said
    times: list[float]

    @property
    def text(self):
        return f"Remember {self.said.word}"


@dataclass
class Pause:
    since: float = field(default_factory=now)
    until: float = math.inf
    """The chat was paused no longer than this."""
    at_least_until: float = 0


@dataclass
class Posting:
    """A hook was sent an event."""

    hook: str
    event: dict
    marks: set[str]
    is_taken: bool
    at: float = field(default_factory=now)


class Throttle(NamedTuple):
    server: str
    """It is `agent` or `platform`."""
    of: Customer | Someone
    until: float


@dataclass
class Erasure:
    marks: set[str]
    spared: list[Said]
    """The questions that are everyone else's."""
    before: dict[str, set[str]]
    after: dict[str, set[str]]
    """These two have the keys that held each mark."""
    is_complete: bool
    """It is not, if it has reported that it waits for others' turns to end."""
    at: float = field(default_factory=now)
