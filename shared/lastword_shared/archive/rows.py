"""The archive's rows, and how the journal's entries become them. It does no I/O.

A time is in Unix milliseconds, so no database has a say in its zone. What is absent is empty.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

from lastword_shared.decoding import valid_text
from lastword_shared.model.address import Address, room_of
from lastword_shared.model.events import Final
from lastword_shared.model.journal import Entry
from lastword_shared.model.request import ERASED, Passage
from lastword_shared.model.turn import TurnRecord

ID_CHARACTERS = 256
NEVER = 2**62
ENDINGS = ("turn.delivered", "turn.dead", "turn.missed")
"""A turn is archived once, with one of these entries, and only an erasure changes it then."""
ACTIONS = ("chat.paused", "chat.resumed", "operation.run")
AUDITED = ("prompt.decided", "tool.called", "feedback.given", *ACTIONS)


@dataclass(kw_only=True, repr=False)
class Row:
    id: str
    at: int
    account: str
    room: str = ""
    """It is the chat without its thread."""
    chat: str = ""
    person_account: str = ""
    person: str = ""
    """Who asked, or whom a notice or an action is about. The row is erased with them."""
    person_name: str = ""
    is_direct: bool | None = None
    """Whether they asked in a chat of their own. It is None where nobody asked."""


class Quotation(TypedDict):
    kind: str
    name: str
    text: str
    files: list[str]
    digest: str
    """It stands for its author, or for the bot's message that it quotes."""


@dataclass(kw_only=True, repr=False)
class TurnRow(Row):
    """Its `at` is when it was accepted. An id alone may name another turn once it has expired."""

    source: str = ""
    state: str = ""
    status: str = ""
    author: str = ""
    question: str = ""
    files: list[str] = field(default_factory=list)
    quotations: list[Quotation] = field(default_factory=list)
    answer: str = ""
    answer_files: list[str] = field(default_factory=list)
    notice: str = ""
    reason: str = ""
    """Why it is a dead letter."""
    pages: list[str] = field(default_factory=list)
    """The platform's ids of the answer's messages, which others may quote."""
    finished_at: int = 0
    delivered_at: int = 0
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


@dataclass(kw_only=True, repr=False)
class AuditRow(Row):
    """Its id and its type are those of the journal's entry."""

    type: str
    turn: str = ""
    decider_account: str = ""
    decider: str = ""
    decider_name: str = ""
    is_relayed: bool = False
    """Whether it was decided in an approvers' chat."""
    token: str = ""
    means: str = ""
    tool: str = ""
    operation: str = ""
    subject: str = ""
    outcome: str = ""
    choice: str = ""
    text: str = ""
    detail: str = ""
    """These two are the prompt as it was shown. A call's arguments are its detail."""
    reply: str = ""
    """It is an answer in words, or the label of a choice that is no approval."""
    is_erased: bool = False


@dataclass(frozen=True)
class Mention:
    """A turn's model has read someone's words, so its answer is erased with them."""

    turn: str
    digest: str
    at: int


@dataclass
class Batch:
    turns: list[TurnRow] = field(default_factory=list)
    audit: list[AuditRow] = field(default_factory=list)
    mentions: set[Mention] = field(default_factory=set)
    resent: dict[str, str] = field(default_factory=dict)
    """Under each turn that sends a dead letter again it has that one, whose mentions it shares."""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Which rows a page may have. None stands for any."""

    after: tuple[int, str] | None = None
    """It is the time and the id of the last row of the page before."""
    accounts: Collection[str] | None = None
    chat: str | None = None
    since: int = 0
    until: int = NEVER

    def past(self, rows: Sequence[Row]) -> Self:
        return replace(self, after=(rows[-1].at, rows[-1].id)) if rows else self


def digest_of(*parts: str) -> str:
    """It stands for an account, a chat, an account and a person, or a room and a bot's message."""
    return hashlib.sha256("\t".join(parts).encode()).hexdigest()[:32]


def storable(text: str) -> str:
    """No database takes half of a surrogate pair, and PostgreSQL takes no NUL."""
    return valid_text(text).replace("\0", "\ufffd")


@dataclass(frozen=True, slots=True)
class PersonId:
    """A person's id, on any of these accounts. With None, it is on any at all."""

    id: str
    accounts: Collection[str] | None = None


def storable_id(text: str) -> str:
    return storable(text[:ID_CHARACTERS])


def milliseconds(seconds: float | None) -> int:
    return round((seconds or 0) * 1000)


@dataclass(frozen=True)
class RowMaker:
    mask: Callable[[str], str]
    """It takes the secrets out of a text."""

    def batch_of(self, entries: Iterable[Entry], records: Mapping[str, TurnRecord]) -> Batch:
        """An entry whose turn is gone still gets its row in the audit, with no words in it."""
        batch = Batch()
        for entry in entries:
            record = records.get(entry.turn)
            if entry.type in AUDITED:
                batch.audit.append(self._audit_row(entry, record))
            elif record and not any(prompt.copy_of for prompt in record.prompts):
                batch.turns.append(self._turn_row(entry, record))
                if record.source == "retry":
                    batch.resent[record.id] = record.retry_of
            if record:
                batch.mentions.update(_mentions(record))
        return batch

    def _turn_row(self, entry: Entry, record: TurnRecord) -> TurnRow:
        progress, final = record.progress, record.final or Final()
        # A turn that resumes or retries points to a question that has its row already.
        passages = record.message.passages if record.request.id == record.id else ()
        own = [each for each in passages if each.kind == "own"]
        said = [final.text, *(prompt.text for prompt in final.prompts)]
        return TurnRow(
            id=record.id,
            at=milliseconds(record.accepted_at),
            **_place(entry),
            **self._person(entry, record),
            source=record.source,
            state=entry.type.removeprefix("turn."),
            status=progress.status,
            author=self._text(record.author),
            question=self._text(record.message.own_text) if own else "",
            files=[self._text(file.name) for each in own for file in each.files],
            quotations=[
                self._quotation(record, each)
                for each in passages
                if each.kind in ("reply", "forward")
            ],
            # The journal withholds an answer that is about to be erased.
            answer=self._text("\n\n".join(filter(None, said))) if record.final else ERASED,
            answer_files=[self._text(file.name) for file in final.media],
            notice=self._text(final.ending),
            reason=self._text(record.delivery.reason),
            pages=list(map(storable_id, record.delivery.message_ids)),
            finished_at=milliseconds(progress.finished_at),
            delivered_at=milliseconds(record.delivery.acked_at),
            provider=self._text(progress.provider),
            input_tokens=progress.input_tokens,
            output_tokens=progress.output_tokens,
            cached_tokens=progress.cached_tokens,
        )

    def _quotation(self, record: TurnRecord, passage: Passage) -> Quotation:
        return Quotation(
            kind=passage.kind,
            name=self._text(passage.author.name),
            text=self._text(passage.text),
            files=[self._text(file.name) for file in passage.files],
            digest=_digest_of_source(record, passage),
        )

    def _audit_row(self, entry: Entry, record: TurnRecord | None) -> AuditRow:
        named = ("token", "means", "tool", "operation", "subject", "outcome", "choice")
        facts: dict[str, Any] = {name: storable_id(entry.facts.get(name, "")) for name in named}
        row = AuditRow(
            id=entry.id,
            at=milliseconds(entry.at),
            type=entry.type,
            turn=storable_id(entry.turn),
            **_place(entry),
            **(self._person(entry, record) if record else {}),
            **facts,
        )
        if row.operation == "erase_account":  # The next account of this name must not find it.
            row.account, row.subject = "", row.account
        elif row.subject and row.account:  # It may be a person's id, or the name of their chat.
            row.person_account = row.account
            row.person = row.subject.removeprefix(f"{row.account}:")
        if entry.type == "feedback.given":  # Whoever rates is erased as one who decides.
            row.decider_account, row.decider = row.account, storable_id(entry.facts["person"])
            row.choice = storable_id(entry.facts["rating"])
        prompts = record.prompts if record else ()
        prompt = next((each for each in prompts if each.id == entry.facts.get("prompt")), None)
        if prompt and (decision := prompt.decision):
            row.text, row.detail = self._text(prompt.text), self._text(prompt.detail)
            label = prompt.chosen.label if prompt.chosen and not row.choice else ""
            row.reply, row.is_relayed = self._text(decision.text or label), bool(prompt.ask_in)
            if decision.by.id:
                row.decider_account = (prompt.ask_in or entry.chat).partition(":")[0]
                row.decider = storable_id(decision.by.id)
            row.decider_name = self._text(decision.by.name)
        row.is_erased = entry.type == "prompt.decided" and row.text in ("", ERASED)
        return row

    def _person(self, entry: Entry, record: TurnRecord) -> dict[str, Any]:
        if not (sender := record.request.sender):
            account, _, person = record.about.partition(":")
            return {"person_account": account, "person": storable_id(person)}
        place = record.message.place
        is_named = Address.parse(record.chat).chat == sender
        return {
            "person_account": entry.account,
            "person": storable_id(sender),
            "person_name": self._text(record.message.sender.name),
            "is_direct": is_named or bool(place and place.kind == "direct"),
        }

    def _text(self, text: str) -> str:
        return self.mask(storable(text)) if text else ""


def _place(entry: Entry) -> dict[str, Any]:
    chat = storable(entry.chat)
    return {"account": storable(entry.account), "room": room_of(chat), "chat": chat}


def _mentions(record: TurnRecord) -> list[Mention]:
    """A remark that steered another turn has given that one's model its quotations too."""
    quoted = [each for each in record.message.passages if each.kind != "own"]
    return [
        Mention(turn, _digest_of_source(record, each), milliseconds(record.accepted_at))
        for each in quoted
        if (each.id if each.by_bot else each.author.id)
        for turn in filter(None, (record.id, record.remark_on))
    ]


def _digest_of_source(record: TurnRecord, passage: Passage) -> str:
    if passage.by_bot:
        return digest_of(room_of(record.chat), storable_id(passage.id))
    return digest_of(record.chat.partition(":")[0], storable_id(passage.author.id))
