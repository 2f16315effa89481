"""What a turn asks of a person, and how that is checked and answered. See docs/approvals.md."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from lastword_shared.decoding import valid_text
from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.notices import ENGLISH, LANGUAGES, Notice, Wording
from lastword_shared.notices.stored import StoredNotice
from .address import Address, Person
from .answer_words import NO_WORDS, YES_WORDS, folded, only_hints
from .labels import LABEL_CHARACTERS, check_line
from .turn_limits import TurnLimit

MOST_PROMPTS = 10
"""A turn may end with this many. The last part of a prompt's id is one digit, here and in Lua."""
MOST_CHOICES = 10
PROMPT_CHARACTERS = 16_000
"""A prompt's text and its detail may have this many together, and so may an answer in words."""
DEFAULT_SECONDS = 86_400
LONGEST_SECONDS = 30 * 86_400

_ID = re.compile(r"([A-Za-z0-9]{1,48})-([0-9])")
_BUTTON_VALUE = re.compile(rf"({_ID.pattern}):([0-9])")

DecisionOutcome = Literal["answered", "expired", "cancelled"]
Means = Literal[
    "press", "reply", "api", "command", "terminal", "expiry", "question", "stop", "rule"
]
"""`stop` stands for /stop, /new and /retry, and `rule` for a change of who is to be asked."""

OPERATOR = "(the operator)"
"""As a prompt's one approver, this lets nobody in a chat decide it."""
NO_PROMPT = "(none)"
"""As what a prompt replaces, this lets all the decisions so far stand while it is asked."""
SOMEONE_ERASED = Person(name="Someone who was erased")
"""It takes the place of whoever decided."""


@dataclass(frozen=True, slots=True)
class Choice:
    id: str
    """This is what the program that asked gets back."""
    label: str
    """This is what people see, as plain text."""


APPROVE = Choice("approve", "Approve")
DENY = Choice("deny", "Deny")
YES, NO = Choice("form:yes", "Yes"), Choice("form:no", "No")
SKIP = Choice("form:skip", "Skip")
"""These three are for the fields of a form, where a no refuses nothing."""
OWN_CHOICES = {
    APPROVE: Notice("choice.approve"),
    DENY: Notice("choice.deny"),
    YES: Notice("choice.yes"),
    NO: Notice("choice.no"),
    SKIP: Notice("choice.skip"),
}
"""The bot's own choices, with their labels."""
OwnLabels = Mapping[Choice, Sequence[str]]
"""What an account calls them."""


@dataclass(frozen=True, slots=True)
class Decision:
    outcome: DecisionOutcome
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
    token: str = ""
    """It names the token that decided, if that was done over the API or by a command."""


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
    """It is the id of the prompt in whose place this one is asked, as under a changed rule. The
    other decisions of that one's turn stand."""
    says: StoredNotice = field(default=None, compare=False)
    """Where the question is the bot's own, `text` is the English of this. Each chat that shows it
    words it in its own language, and with its own account's sentences."""
    mentions: tuple[Person, ...] = ()
    """These people are alerted where it is asked."""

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


MOST_APPROVERS = 100
_ID_CHARACTERS = 256
# Python calls these printable, though they show as nothing: fillers and variation selectors.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U000e0100-\U000e01ef]"
)
_LOOKALIKE_SCRIPTS = ("CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE")
_WORD = re.compile(r"\\(?:u[0-9a-f]{4}|.)|([^\W\d_]+)")


def approval_prompt(name: str, arguments: object, ref: str) -> Prompt:
    """Asks whether to run a call. Its detail is JSON that reads back as exactly `arguments`."""
    tool = re.sub(r"[^A-Za-z0-9_.-]", lambda found: _escaped(found[0]), name)
    says = Notice("prompt.may_i_run", tool=Notice.tool(name) if tool == name else f"`{tool}`")
    return Prompt(str(says), (APPROVE, DENY), plain_json(arguments), ref=ref, says=says)


def label_of(choice: Choice, wording: Wording) -> str:
    """What a chat calls a choice. Only the bot's own are translated."""
    return wording.say(OWN_CHOICES[choice]) if choice in OWN_CHOICES else choice.label


def plain_json(value: object) -> str:
    """JSON in which each character that could hide or mislead is written as its escape."""
    text = _WORD.sub(_without_lookalikes, json.dumps(value, ensure_ascii=False, indent=2))
    # Some platforms end a code block at any run of backticks, and Markdown would take over.
    text = re.sub("``+", lambda found: _escaped(found[0]), text)
    return "\n".join(map(visible, text.split("\n")))


def visible(line: str) -> str:
    """The line with escapes for its control, direction, invisible and stacked characters."""
    shown, marks = [], 0
    for character in line:
        marks = marks + 1 if unicodedata.category(character).startswith("M") else 0
        hides = not character.isprintable() or _BLANKS.match(character) or marks > 3
        shown.append(_escaped(character) if hides else character)
    return "".join(shown)


def _without_lookalikes(found: re.Match[str]) -> str:
    """In a word that has ASCII letters, this escapes the letters that could pass for more."""
    word = found[1] or ""
    if word.isascii() or not re.search("[A-Za-z]", word):
        return found[0]
    return "".join(_escaped(letter) if _imitates_ascii(letter) else letter for letter in word)


def _imitates_ascii(letter: str) -> bool:
    is_variant = not letter.isascii() and unicodedata.normalize("NFKC", letter).isascii()
    return is_variant or unicodedata.name(letter, "").startswith(_LOOKALIKE_SCRIPTS)


def _escaped(text: str) -> str:
    units = text.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


def ready_to_ask(
    prompts: Sequence[Prompt], chat: str, turn: str, asker: str, now: float
) -> tuple[Prompt, ...]:
    """The prompts as a turn stores them: checked, and with their ids, approvers and expiries."""
    if len(prompts) > MOST_PROMPTS:
        raise TurnLimit(Notice("turn_limit.prompts", most=MOST_PROMPTS))
    ready = []
    for place, prompt in enumerate(prompts):
        check_prompt(prompt)
        ready.append(
            replace(
                as_asked_in(prompt, chat, asker),
                id=prompt_id(turn, place),
                text=valid_text(prompt.text),
                detail=valid_text(prompt.detail),
                expires_at=min(prompt.expires_at or now + DEFAULT_SECONDS, now + LONGEST_SECONDS),
            )
        )
    return tuple(ready)


def as_asked_in(prompt: Prompt, chat: str, asker: str) -> Prompt:
    """The prompt as a turn of this chat asks it. If it names nobody, it is the asker's."""
    is_the_askers = asker and not (prompt.approvers or prompt.ask_in or prompt.excluded)
    return replace(
        prompt,
        approvers=(asker,) if is_the_askers else prompt.approvers,
        ask_in="" if prompt.ask_in == chat else prompt.ask_in,
    )


def check_prompt(prompt: Prompt) -> None:
    if not prompt.text.strip():
        raise InvalidInput("the prompt's text is empty")
    if len(prompt.text) + len(prompt.detail) > PROMPT_CHARACTERS:
        raise TurnLimit(Notice("turn_limit.prompt_characters", most=PROMPT_CHARACTERS))
    if not (prompt.choices or prompt.takes_text):
        raise InvalidInput("a prompt needs choices, unless it takes text")
    if len(prompt.choices) > MOST_CHOICES:
        raise LimitExceeded(f"a prompt may have {MOST_CHOICES} choices")
    if len(prompt.approvers) > MOST_APPROVERS:
        raise LimitExceeded(f"a prompt may have {MOST_APPROVERS} approvers")
    for choice in prompt.choices:
        check_line("a choice's label", choice.label, LABEL_CHARACTERS)
        check_line("a choice's id", choice.id, _ID_CHARACTERS)
    for approver in prompt.approvers:
        check_line("an approver's id", approver, _ID_CHARACTERS)
    ids, labels = {c.id for c in prompt.choices}, {folded(c.label) for c in prompt.choices}
    if min(len(ids), len(labels)) < len(prompt.choices):
        raise InvalidInput("two choices have the same id or the same label")
    if prompt.ask_in:
        Address.parse(prompt.ask_in)


def choices_named(names: Sequence[str], *beside: Choice) -> tuple[Choice, ...]:
    """Makes choices of any names, with their places as ids. If any would look alike, or like
    a choice `beside` them, they are numbered."""
    labels = [visible(" ".join(name.split()))[:LABEL_CHARACTERS] for name in names]
    others = ["", *(choice.label for choice in beside)]
    if len(set(map(folded, labels + others))) < len(labels + others):
        labels = [f"{n}: {label}"[:LABEL_CHARACTERS] for n, label in enumerate(labels, 1)]
    return tuple(Choice(str(place), label) for place, label in enumerate(labels))


def check_decision(prompt: Prompt, decision: Decision) -> None:
    if decision.outcome != "answered":
        return
    if len(decision.text) > PROMPT_CHARACTERS:
        raise LimitExceeded(f"an answer may have {PROMPT_CHARACTERS:,} characters")
    is_chosen = any(choice.id == decision.choice for choice in prompt.choices) and not decision.text
    is_written = prompt.takes_text and decision.text.strip() and not decision.choice
    if not (is_chosen or is_written):
        ways = [repr(choice.id) for choice in prompt.choices] + ["any text"] * prompt.takes_text
        raise InvalidInput(f"this prompt takes one of: {', '.join(ways)}")


def code_of(prompt: Prompt) -> str:
    """A person adds this to a typed reply when several prompts wait."""
    return "#" + hashlib.sha256(prompt.id.encode()).hexdigest()[:4]


def choice_in(reply: str, prompt: Prompt, own_labels: OwnLabels | None = None) -> Choice | None:
    """The choice that a whole reply names, in any of the bot's languages.

    A label wins over a number, as it may be one itself, and both win over a word for yes or no.
    """
    typed = folded(reply)
    meant = [choice for choice in prompt.choices if typed == folded(choice.label)]
    meant += [c for mark, c in zip(marks_of(prompt), prompt.choices, strict=True) if typed == mark]
    meant += [choice for choice in prompt.choices if typed in _names_of(choice, own_labels)]
    return meant[0] if meant else None


def reads_as_an_answer(reply: str, prompt: Prompt, own_labels: OwnLabels | None = None) -> bool:
    """Whether a reply names a choice or, like "ok", "yes please" and 👍, only hints at one."""
    names = [name for choice in prompt.choices for name in _names_of(choice, own_labels)]
    return choice_in(reply, prompt, own_labels) is not None or only_hints(reply, names)


def marks_of(prompt: Prompt, wording: Wording = ENGLISH) -> list[str]:
    """What to type for each choice: numbers, or letters if a label is itself a number."""
    if prompt.choices == (SKIP,):  # Any number or letter may be the answer itself.
        return [label_of(SKIP, wording).lower()]
    has_numbers = any(folded(choice.label).isdecimal() for choice in prompt.choices)
    marks = "abcdefghij" if has_numbers else [str(n + 1) for n in range(MOST_CHOICES)]
    return list(marks[: len(prompt.choices)])


def check_own_labels(own_labels: OwnLabels) -> None:
    """Raises ValueError if typing one of an account's labels could make another choice."""
    sides = ((APPROVE, YES), (DENY, NO), (SKIP,))
    for choice, labels in own_labels.items():
        code = OWN_CHOICES[choice].code
        others = [other for side in sides if choice not in side for other in side]
        for label in labels:
            if (typed := folded(label)).isdecimal() or typed in tuple("abcdefghij"):
                raise ValueError(f"{code} cannot be {label!r}, since choices are numbered so")
            for other in others:
                if typed in _names_of(other, own_labels):
                    meaning = OWN_CHOICES[other].code
                    raise ValueError(f"{code} cannot be {label!r}, which stands for {meaning}")


def _names_of(choice: Choice, own_labels: OwnLabels | None) -> frozenset[str]:
    """All that names a choice, folded."""
    if choice not in OWN_CHOICES:
        return frozenset([folded(choice.label)])
    return _usual_names(choice).union(map(folded, (own_labels or {}).get(choice, ())))


@cache
def _usual_names(choice: Choice) -> frozenset[str]:
    words = {APPROVE: YES_WORDS, YES: YES_WORDS, DENY: NO_WORDS, NO: NO_WORDS}.get(choice, ())
    return frozenset([*words, *(folded(label_of(choice, Wording(each))) for each in LANGUAGES)])
