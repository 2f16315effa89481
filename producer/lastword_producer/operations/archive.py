"""Reads the archive: a transcript, the audit and a search. See docs/archive.md."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import BeforeValidator, Field, WithJsonSchema
from typing_extensions import TypedDict

from lastword_shared.archive.rows import AUDITED, AuditRow, Row, TurnRow, Wanted, storable
from lastword_shared.archive.words import excerpt, words_of
from lastword_shared.errors import Disabled, InvalidInput, NotFound, Unavailable, Unreachable
from lastword_shared.model.address import ACCOUNT_PATTERN, PERSON_ID_CHARACTERS, Address
from lastword_shared.model.journal import ARCHIVE
from lastword_shared.store.lists.paging import Position
from .callers import API_TOKEN, COMMAND_LINE, LIBRARY
from .person_ids import ids_meant_by, person_named
from .reports import Report, Table, moment, short_name, shortened, table
from .table import (
    After,
    Context,
    Limit,
    OneAccount,
    OneChat,
    OverHttp,
    Since,
    TurnPageLimit,
    Until,
    WrongUsage,
    operation,
)

if TYPE_CHECKING:
    from lastword_shared.archive.database import Database

CATCH_UP_SECONDS = 3
EXPORTED_AT_ONCE = 1000
SEARCH_CHARACTERS = 500
BEHIND = "The archive is behind, so the latest may be missing: see `lastword status`."


class QuotationReport(TypedDict):
    kind: str
    name: str
    text: str
    files: list[str]


class FoundTurn(TypedDict):
    turn: str
    chat: str
    at: str
    sender: str
    sender_name: str
    author: str
    question: str
    answer: str


class ArchivedTurn(FoundTurn):
    source: str
    state: str
    status: str
    files: list[str]
    quotations: list[QuotationReport]
    answer_files: list[str]
    notice: str
    reason: str
    finished_at: str | None
    delivered_at: str | None
    provider: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int


class Export(TypedDict):
    chat: str
    person: str | None
    turns: list[ArchivedTurn]
    next: str | None
    is_behind: bool


class AuditEntry(TypedDict):
    id: str
    at: str
    type: str
    account: str
    chat: str
    turn: str
    person: str
    person_name: str
    by: str
    by_name: str
    token: str
    means: str
    tool: str
    operation: str
    subject: str
    outcome: str
    choice: str
    text: str
    detail: str
    reply: str
    is_erased: bool
    summary: str


class Audit(TypedDict):
    entries: list[AuditEntry]
    next: str | None
    is_behind: bool


class SearchResult(TypedDict):
    turns: list[FoundTurn]
    next: str | None


def _view_export(report: Report) -> list[Table]:
    turns = [[[line] for line in _lines_of(turn)] for turn in report["turns"]]
    return [*(turns or [[["The archive has nothing of this."]]]), *_if_behind(report)]


def _lines_of(turn: Report) -> list[str]:
    """What anyone wrote is indented, so that it cannot pass for a heading."""
    who = f"{turn['sender_name']} ({turn['sender']})".strip() if turn["sender"] else "Asked"
    quoted = [
        (f"Quoted {each['name']}".strip(), [each["text"], *map(_as_file, each["files"])])
        for each in turn["quotations"]
    ]
    asked = [turn["question"], *map(_as_file, turn["files"])]
    answered = [turn["answer"], *map(_as_file, turn["answer_files"]), turn["notice"]]
    lines = [f"{turn['at']}  {turn['chat']}  {turn['turn']}  {turn['state']}"]
    for speaker, texts in (*quoted, (who, asked), (turn["author"] or "Bot", answered)):
        if said := [f"    {line}" for text in texts for line in text.splitlines()]:
            lines += [f"  {speaker}:", *said]
    return lines


def _as_file(name: str) -> str:
    return f"[file: {name}]"


def _view_audit(report: Report) -> list[Table]:
    rows = [
        (each["at"], each["chat"] or "-", each["summary"], shortened(each["detail"], 60))
        for each in report["entries"]
    ]
    heads = ("AT", "CHAT", "WHAT", "ARGUMENTS")
    return [*table(heads, rows, "The audit has nothing of this."), *_if_behind(report)]


def _view_search(report: Report) -> list[Table]:
    turns = [[[line] for line in _lines_of(_NO_MORE | turn)] for turn in report["turns"]]
    return [*turns] or [[["No turn in the archive has all of these words."]]]


_NO_MORE: Report = {"state": "", "notice": "", "files": [], "answer_files": [], "quotations": []}


def _if_behind(report: Report) -> list[Table]:
    return [[[BEHIND]]] if report["is_behind"] else []


def _read_words(given: object) -> object:
    """A query has one text, and a command line may have several."""
    words = [given] if isinstance(given, str) else given
    if isinstance(words, list) and len(" ".join(map(str, words))) > SEARCH_CHARACTERS:
        raise ValueError(f"a search may have {SEARCH_CHARACTERS} characters")
    return words


Words = Annotated[
    list[str],
    BeforeValidator(_read_words),
    WithJsonSchema({"type": "string", "maxLength": SEARCH_CHARACTERS}),
    Field(description="Any text."),
]
OnePerson = Annotated[str | None, Field(title="ID", min_length=1, max_length=PERSON_ID_CHARACTERS)]


@operation("read", route="GET /export", command="export", view=_view_export, starts_redis=True)
async def export(
    context: Context,
    chat: Annotated[str, Field(description="Such as telegram:1001. With a person, an account.")],
    *,
    person: Annotated[
        OnePerson, Field(description="Export this person from all its chats.")
    ] = None,
    from_: Since = None,
    to: Until = None,
    limit: Annotated[
        int | None,
        Field(ge=1, description="How many turns. Without it, the command gives all."),
        OverHttp(default=100, le=100),
    ] = None,
    after: After = None,
) -> Export:
    """Export a chat or a person from the archive.

    A chat comes with its threads, and the oldest row comes first.
    """
    chat = await context.registry.find_chat(chat.strip())
    account = chat.partition(":")[0]
    if (person is None) == (chat == account):
        raise WrongUsage("name a chat, such as telegram:1001, or else an account and a person")
    context.caller.check_account(account)
    person = person and await person_named(context.registry, account, person)
    who, rows = (account, person) if person else None, list[TurnRow]()
    wanted = _wanted(context, "export", after, None if who else chat, None, from_, to)
    is_behind = await _catch_up(context, after)
    async with _open(context) as database:
        from lastword_shared.archive.queries import read_turns

        count = min(limit or EXPORTED_AT_ONCE, EXPORTED_AT_ONCE) + 1
        while len(rows) <= (limit or len(rows)):
            rows += (page := await read_turns(database, wanted.past(rows), count, who))
            if len(page) < count:
                break
    if rows:  # An export of someone who was erased must not enter their id again.
        named = {"subject": person} if person else {"chat": chat}
        journal, token = context.store.journal, context.caller.name
        await journal.record_action("export", token=token, account=account, **named)
    return {
        "chat": chat,
        "person": person,
        "turns": [_archived(row) for row in rows[:limit]],
        "next": _next("export", rows, limit or len(rows)),
        "is_behind": is_behind,
    }


@operation("read", route="GET /audit", command="audit", view=_view_audit, starts_redis=True)
async def list_audit(
    context: Context,
    *,
    from_: Since = None,
    to: Until = None,
    person: Annotated[OnePerson, Field(description="Only what they asked or decided.")] = None,
    tool: Annotated[str | None, Field(max_length=256, description="Only this tool.")] = None,
    type: Annotated[  # noqa: A002
        str | None, Field(description=f"Only one of {', '.join(AUDITED)}.")
    ] = None,
    chat: OneChat = None,
    account: OneAccount = None,
    limit: Annotated[Limit, OverHttp(le=200)] = 100,
    after: After = None,
) -> Audit:
    """List decisions, tool calls, feedback, pauses and operators' actions, the latest first."""
    if type is not None and type not in AUDITED:
        raise InvalidInput(f"type: it is one of {', '.join(AUDITED)}")
    wanted = _wanted(context, "audit", after, chat, account, from_, to)
    is_behind = await _catch_up(context, after)
    person_ids = await ids_meant_by(context, person.strip()) if person else []
    async with _open(context) as database:
        from lastword_shared.archive.queries import read_audit

        rows = await read_audit(
            database, wanted, limit + 1, person_ids, tool and tool.strip(), type
        )
    entries = [_entry(row) for row in rows[:limit]]
    return {"entries": entries, "next": _next("audit", rows, limit), "is_behind": is_behind}


@operation("read", route="GET /search", command="search", view=_view_search, starts_redis=True)
async def search(
    context: Context,
    words: Words,
    *,
    chat: OneChat = None,
    account: OneAccount = None,
    limit: TurnPageLimit = 20,
    after: After = None,
) -> SearchResult:
    """Search the archive.

    It finds the turns that have all of these words, the latest first.
    """
    wanted = _wanted(context, "search", after, chat, account)
    terms = words_of(storable(" ".join(words)), is_query=True)
    async with _open(context) as database:
        from lastword_shared.archive.queries import search_turns

        rows = await search_turns(database, wanted, limit + 1, terms)
    excerpts = (
        _found(r, excerpt(r.question, terms), excerpt(r.answer, terms)) for r in rows[:limit]
    )
    found = await asyncio.to_thread(list, excerpts)  # A long turn takes a while.
    return {"turns": found, "next": _next("search", rows, limit)}


@asynccontextmanager
async def _open(context: Context) -> AsyncIterator["Database"]:
    """Opens the archive for one reading. Ingress seldom needs it, so its libraries load late."""
    settings = context.store.settings.archive
    if not settings.url:
        raise Disabled("there is no archive: set LASTWORD_ARCHIVE__URL, here and for the roles")
    settings.require_extra()
    # A command in another folder, or of another user, must not make a file and find it empty.
    if context.caller == COMMAND_LINE and settings.is_yet_to_be_made():
        raise NotFound(f"there is no {settings.file}: the watchdog makes it when it starts")
    await asyncio.to_thread(import_module, "lastword_shared.archive.queries")  # Chats go on.
    from lastword_shared.archive.database import ArchiveAway, Database

    try:
        async with (
            context.archive_readers.hold(context.caller.name, ""),
            aclosing(Database(settings)) as database,
        ):
            yield database
    except ArchiveAway:
        if context.caller.accounts is None:
            raise
        raise Unreachable("the archive cannot be read now") from None  # The cause may name a host.


async def _catch_up(context: Context, after: str | None) -> bool:
    """Gives the archive a moment for what has just happened. Tells whether it is still behind."""
    if after or not context.store.settings.archive.url:
        return False
    with suppress(Unavailable):
        return not await context.store.journal.wait_for(ARCHIVE, CATCH_UP_SECONDS)
    return True


def _wanted(
    context: Context,
    name: str,
    after: str | None,
    chat: str | None,
    account: str | None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Wanted:
    if since and until and since > until:
        raise WrongUsage("from is later than to")
    if account is not None and not re.fullmatch(ACCOUNT_PATTERN, account):
        raise InvalidInput("account: give an account's name in lower case, such as telegram")
    last = Position.read(after, name)
    return Wanted(
        after=last and (int(max(0, min(last.score, Wanted.until))), last.id),
        accounts=context.caller.accounts if account is None else {account},
        chat=None if chat is None else str(Address.parse(chat)),
        since=round(since.timestamp() * 1000) if since else 0,
        until=round(until.timestamp() * 1e6) // 1000 if until else Wanted.until,
    )


def _next(name: str, rows: Sequence[Row], limit: int) -> str | None:
    if len(rows) <= limit:
        return None
    return Position(rows[limit - 1].at, rows[limit - 1].id).as_cursor(name)


def _time(milliseconds: int) -> str:
    return moment(milliseconds / 1000, "milliseconds")


def _found(row: TurnRow, question: str, answer: str) -> FoundTurn:
    has_asked = row.is_direct is not None
    return {
        "turn": row.id,
        "chat": row.chat,
        "at": _time(row.at),
        "sender": row.person if has_asked else "",
        "sender_name": row.person_name,
        "author": row.author,
        "question": question,
        "answer": answer,
    }


def _archived(row: TurnRow) -> ArchivedTurn:
    return {
        **_found(row, row.question, row.answer),
        "source": row.source,
        "state": row.state,
        "status": row.status,
        "files": row.files,
        "quotations": [
            QuotationReport(kind=q["kind"], name=q["name"], text=q["text"], files=q["files"])
            for q in row.quotations
        ],
        "answer_files": row.answer_files,
        "notice": row.notice,
        "reason": row.reason,
        "finished_at": _time(row.finished_at) if row.finished_at else None,
        "delivered_at": _time(row.delivered_at) if row.delivered_at else None,
        "provider": row.provider,
        "input_tokens": row.input_tokens,
        "output_tokens": row.output_tokens,
        "cached_tokens": row.cached_tokens,
    }


def _entry(row: AuditRow) -> AuditEntry:
    own: dict[str, Any] = {"at": _time(row.at), "by": row.decider, "by_name": row.decider_name}
    fields = vars(row) | own | {"summary": _summary(row)}
    return cast(AuditEntry, {name: fields[name] for name in AuditEntry.__annotations__})


_CHOICES = {"approve": "approved", "deny": "denied"}
_OPERATORS = {
    API_TOKEN.name: "The operator's token",
    COMMAND_LINE.name: "The command line",
    LIBRARY.name: "A program on Redis",
}


def _summary(row: AuditRow) -> str:
    token = _OPERATORS.get(row.token, row.token and f"The token {row.token}")
    match row.type:
        case "prompt.decided":
            what = row.tool or "a prompt"
            if row.outcome == "expired":
                return f"Nobody decided on {what} in time."
            name = short_name(row.decider_name)
            person = f"{name} ({row.decider})" if row.decider and row.decider_name else row.decider
            who = person or token or ("Someone who was erased" if row.is_erased else "lastword")
            return f"{who} {_CHOICES.get(row.choice, row.outcome)} {what}."
        case "tool.called":
            return f"The agent called {row.tool}."
        case "feedback.given":
            return f"{row.decider or 'Someone who was erased'} gave a thumbs {row.choice}."
        case "operation.run":
            target = row.subject or row.turn or row.chat or row.account
            return f"{token} ran {row.operation}{target and f' on {target}'}."
    who = token or f"The {row.means}"
    return f"{who} {row.type.removeprefix('chat.')} the chat."
