"""Pausing and resuming a chat, the list of those that are paused, and who said what in one."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict

from lastword_producer.writing.programs import check_reach
from lastword_shared.model.address import API, Address, Person
from lastword_shared.model.events import Status, entry_order
from lastword_shared.model.hand_over import (
    LONGEST_PAUSE_SECONDS,
    REASON_CHARACTERS,
    Pause,
    PauseMeans,
)
from lastword_shared.model.model_text import shorten
from lastword_shared.model.offers import Offers
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.model.turn import TurnRecord, TurnState
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store import Store
from lastword_shared.store.lists.paging import ListQuery, SortedList
from lastword_shared.store.turns.inspect import TURNS_AT_ONCE
from lastword_shared.tasks import map_in_batches
from .callers import COMMAND_LINE, UnknownAccount
from .repairs import original_of
from .reports import Report, Table, moment, short_name, shortened, table
from .table import After, Chat, Context, TurnPageLimit, operation

TEXT_CHARACTERS = 32_000
"""A longer message loses its middle. `GET /turns/{id}` has all of an answer."""
LAST_CHARACTERS = 200
LAST_TURNS = 3
"""The last message of a chat is looked for in so many of its turns."""

Role = Literal["person", "agent", "program", "staff", "notice", "decision"]


class PauseState(TypedDict):
    since: str
    until: str
    reason: str | None
    means: PauseMeans
    token: str | None
    waiting_since: str | None
    answered_by: str | None
    answered_at: str | None


class PauseChange(TypedDict):
    chat: str
    changed: bool
    pause: PauseState | None
    summary: str


class ChatMessage(TypedDict):
    turn: str
    at: str
    role: Role
    sender: str | None
    name: str | None
    text: str
    files: list[str]
    offers: Offers | None
    state: TurnState
    status: Status | None
    is_missed: bool


class PausedChat(PauseState):
    chat: str
    last: ChatMessage | None


class PausedChats(TypedDict):
    paused: list[PausedChat]
    next: str | None


class ChatTranscript(TypedDict):
    chat: str
    pause: PauseState | None
    messages: list[ChatMessage]
    next: str | None


Reason = Annotated[
    str, Field(max_length=REASON_CHARACTERS, description="Why. Only staff are shown it.")
]
Seconds = Annotated[
    float | None,
    Field(
        ge=1,
        le=LONGEST_PAUSE_SECONDS,
        description="It ends once staff have not written for so long, not limits.pause_seconds.",
    ),
]
HandingOver = Annotated[
    str | None,
    Field(max_length=64, title="ID", description="The turn that hands over, which may finish."),
]


@operation("send", route="POST /chats/{chat}/pause", command="pause", in_body=True)
async def pause_chat(
    context: Context,
    chat: Chat,
    *,
    reason: Reason = "",
    seconds: Seconds = None,
    turn: HandingOver = None,
) -> PauseChange:
    """Leave a chat to staff.

    No agent answers in it, and all that is said is kept for the agent.
    """
    check_reach(address := Address.parse(chat))
    if context.caller == COMMAND_LINE:  # The API checks the account of every chat in its paths.
        await _check_account(context, address.account)
    pauses, by = context.store.pauses, _means(context)
    pause = partial(pauses.pause, address, *by, reason=reason, seconds=seconds, turn=turn)
    changed = await retry_redis(pause, BRIEFLY)
    # The pause may be someone else's, with a reason and a name that take `read` to learn.
    state = await _read_pause(context.store, chat) if "read" in context.caller.scopes else None
    until = f", until {state['until']} unless staff write" if state else ""
    summary = f"{chat} {'is paused' if changed else 'was paused already'}{until}."
    return {"chat": chat, "changed": changed, "pause": state, "summary": summary}


@operation("send", route="POST /chats/{chat}/resume", command="resume")
async def resume_chat(context: Context, chat: Chat) -> PauseChange:
    """Give a paused chat back to its agent.

    The agent answers whoever staff have not answered.
    """
    resume = partial(context.store.pauses.resume, Address.parse(chat), *_means(context))
    changed = await retry_redis(resume, BRIEFLY)
    summary = f"{chat} is its agent's again." if changed else f"{chat} was not paused."
    return {"chat": chat, "changed": changed, "pause": None, "summary": summary}


def _view_paused(report: Report) -> list[Table]:
    rows = []
    for each in report["paused"]:
        last, waits = each["last"], each["waiting_since"]
        staff = f"waited for since {waits}" if waits else each["answered_by"] or "-"
        said = f"{_speaker(last)}: {shortened(last['text'], 40)}" if last else "-"
        reason = short_name(each["reason"] or "")
        rows.append((each["chat"], each["since"], each["until"], reason, staff, said))
    heads = "CHAT", "SINCE", "UNTIL", "REASON", "STAFF", "LAST MESSAGE"
    return table(heads, rows, "No chat is paused.")


@operation("read", route="GET /paused", command="paused", view=_view_paused)
async def list_paused(
    context: Context, *, limit: TurnPageLimit = 50, after: After = None
) -> PausedChats:
    """List the chats that are left to staff, longest first."""
    store = context.store
    query = ListQuery(limit, after, context.caller.accounts)
    page = await SortedList(store.shards, "paused").page(query)
    rows = [await _paused_chat(store, chat) for chat in page.rows]
    return {"paused": [row for row in rows if row], "next": page.next}


def _view_transcript(report: Report) -> list[Table]:
    rows = []
    for each in report["messages"]:
        who, at = _speaker(each), each["at"]
        files = [f"(the file {name})" for name in each["files"]]
        marks = ["(not delivered)"] if each["state"] == "dead" and each["status"] else []
        for line in [*each["text"].splitlines(), *files, *marks]:
            rows.append((at, who, line))
            who = at = ""
    pause = report["pause"]
    paused = [f"It is paused, since {pause['since']} and until {pause['until']}."] if pause else []
    nothing = " ".join(["Redis has no message of this chat.", *paused])
    return table(("AT", "WHO", "TEXT"), rows, nothing, *paused)


@operation(
    "read", route="GET /chats/{chat}/transcript", command="transcript", view=_view_transcript
)
async def get_transcript(
    context: Context, chat: Chat, *, limit: TurnPageLimit = 30, after: After = None
) -> ChatTranscript:
    """Show who said what in a chat's latest turns.

    Each further page is of earlier ones.
    """
    store = context.store
    (messages, cursor), pause = await asyncio.gather(
        _read_messages(store, str(Address.parse(chat)), ListQuery(limit, after)),
        _read_pause(store, chat),
    )
    return {"chat": chat, "pause": pause, "messages": messages, "next": cursor}


async def _check_account(context: Context, name: str) -> None:
    """Raises unless the account exists. A command's own settings need not be the fleet's."""
    if name == API or name in context.registry.accounts:
        return
    identity = await context.store.identities.get(name)
    if identity is None or identity.origin == "removed":
        raise UnknownAccount(f"there is no account named {name!r}: see `lastword accounts list`")


def _means(context: Context) -> tuple[PauseMeans, str]:
    return "command" if context.caller == COMMAND_LINE else "api", context.caller.name


async def _read_pause(store: Store, chat: str) -> PauseState | None:
    pause = await retry_redis(partial(store.pauses.get, chat), BRIEFLY)
    return _described(pause) if pause else None


def _described(pause: Pause) -> PauseState:
    return {
        "since": moment(pause.since),
        "until": moment(pause.until),
        "reason": pause.reason or None,
        "means": pause.means,
        "token": pause.token or None,
        "waiting_since": moment(pause.waiting_since) if pause.waiting_since else None,
        "answered_by": pause.answered_by or None,
        "answered_at": moment(pause.answered_at) if pause.answered_at else None,
    }


async def _paused_chat(store: Store, chat: str) -> PausedChat | None:
    """None if it has been resumed since it was listed."""
    (messages, _), pause = await asyncio.gather(
        _read_messages(store, chat, ListQuery(LAST_TURNS), LAST_CHARACTERS),
        _read_pause(store, chat),
    )
    return {**pause, "chat": chat, "last": messages[-1] if messages else None} if pause else None


class _Said(NamedTuple):
    at: float
    role: Role
    by: Person
    text: str
    files: Sequence[str] = ()
    offers: Offers | None = None


async def _read_messages(
    store: Store, chat: str, query: ListQuery, characters: int = TEXT_CHARACTERS
) -> tuple[list[ChatMessage], str | None]:
    """The messages of a page of turns, oldest first, and the cursor of the earlier turns."""
    page = await SortedList(store.shards, "turns", chat, is_descending=True).page(query)
    found: list[tuple[object, ChatMessage]] = []
    async for _, turn in map_in_batches(store.turns.get, page.rows, TURNS_AT_ONCE):
        if turn:
            # The stream orders what happened within one millisecond.
            place = entry_order(turn.progress.start_id or "0")
            found += (
                ((said.at, place), _shown(turn, said, characters))
                for said in _said_in(turn, _role_of(await original_of(store, turn)))
                if said.text or said.files or said.offers
            )
    return [message for _, message in sorted(found, key=itemgetter(0))], page.next


def _said_in(turn: TurnRecord, role: Role) -> Iterator[_Said]:
    """A turn's question, unless an earlier turn asked it, and then its answer and its decisions."""
    if turn.request.id == turn.id and turn.request.message_json:
        message = turn.message
        own = [each for each in message.passages if each.kind in ("own", "forward")]
        text = "/new" if turn.request.kind == "new" else "\n".join(p.text for p in own if p.text)
        is_a_program = not (message.sender.id or turn.request.kind == "new") or turn.scheduled_for
        files = [file.name for passage in own for file in passage.files]
        yield _Said(
            turn.accepted_at, "program" if is_a_program else "person", message.sender, text, files
        )
    if not (final := turn.final):
        return
    asked = (f"{prompt.text}\n{prompt.detail}".strip() for prompt in final.prompts)
    text = "\n\n".join(filter(None, [final.text, final.ending, *asked]))
    at = turn.progress.first_text_at or turn.progress.finished_at or turn.accepted_at
    files = [media.name for media in final.media]
    yield _Said(at, role, Person(name=turn.author), text, files, final.offers or None)
    for prompt in final.prompts if turn.source != "retry" else ():
        if made := prompt.decision:
            yield _Said(made.at, "decision", made.by, _worded(prompt, made))


def _role_of(turn: TurnRecord) -> Role:
    """Who wrote a turn's final."""
    if turn.author:
        return "staff"
    if turn.source == "notice" or turn.request.kind in ("new", "too long"):
        return "notice"
    return "program" if turn.source == "outside" else "agent"


def _worded(prompt: Prompt, decision: Decision) -> str:
    return prompt.chosen.label if prompt.chosen else decision.text or decision.outcome.capitalize()


def _shown(turn: TurnRecord, said: _Said, characters: int) -> ChatMessage:
    is_answer = said.role not in ("person", "decision") and turn.final is not None
    return {
        "turn": turn.id,
        "at": moment(said.at, "milliseconds"),
        "role": said.role,
        "sender": said.by.id or None,
        "name": said.by.name or None,
        "text": shorten(said.text, characters),
        "files": list(said.files),
        "offers": said.offers,
        "state": turn.state,
        "status": turn.final.status if turn.final and is_answer else None,
        "is_missed": turn.missed_at is not None,
    }


def _speaker(message: Report) -> str:
    """The role comes first, since a name can be anything."""
    name = message["name"] or message["sender"]
    return f"{message['role']} {short_name(name)}" if name else str(message["role"])
