"""People: where they have asked, who is allowed, denied or refused, and erasing them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from lastword_shared.model.address import (
    Address,
)
from lastword_shared.platform.hosted import HostedAccount
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.accounts import Account
from lastword_shared.store.lists.paging import ListQuery, Position
from lastword_shared.store.people import erasure
from lastword_shared.store.people.access import MOST_RULES, Rule, RuleScope
from lastword_shared.store.people.askers import PersonSearch
from lastword_shared.tasks import map_in_batches
from .caveats import complete_erasure
from .ignored import ACCOUNTS_AT_ONCE
from .passes import infer_local
from .person_ids import person_named, read_id
from .reports import Report, Table, counted, moment, short_name, shortened, table
from .table import (
    AccountName,
    After,
    Context,
    Limit,
    Names,
    OneAccount,
    TurnPageLimit,
    WrongUsage,
    operation,
)
from .turns import Sender

STILL_OPEN = "Others' turns that quoted them and are open: {}. Each answer is erased as it ends."
SPOOLING = "Chats with messages that ingress has yet to read: {}. Any quotation goes as it does."
KEPT_COMING = "More of theirs kept coming: deny them, and run this again."

_SENTENCES = {
    "allow": "{subject} is allowed on {account}.",
    "deny": "{subject} is denied on {account}.",
    None: "{subject} has no rule on {account}, so allowed_users decides.",
}


PersonOrGroup = Annotated[
    str, Names.SUBJECT, Field(title="ID", description="A person's id, or a group's.")
]
RuleLimit = Annotated[int, Field(ge=1, le=MOST_RULES, description="How many to show.")]


class NewRule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rule: Rule


class RuleSet(TypedDict):
    account: str
    id: str
    rule: Rule | None
    changed: bool
    summary: str


class RuleReport(TypedDict):
    id: str
    rule: Rule
    at: str


class RuleList(TypedDict):
    account: str
    allowed_users: list[str]
    rules: list[RuleReport]
    next: str | None


class RefusedPerson(TypedDict):
    account: str
    id: str
    name: str
    chat: str
    group: str
    at: str


class RefusedList(TypedDict):
    sender: str | None
    refused: list[RefusedPerson]
    next: str | None


class ChatReport(TypedDict):
    chat: str
    sender: str
    name: str
    asked_at: str


class ChatList(TypedDict):
    sender: str | None
    chats: list[ChatReport]
    next: str | None


class PersonErased(TypedDict):
    account: str
    person: str
    chats: list[str]
    turns: int
    still_open: int
    summary: str


class ChatErased(TypedDict):
    chat: str
    threads: list[str]
    turns: int
    summary: str


def _view_rules(report: Report) -> list[Table]:
    rows = [
        *((user, "allow", "in allowed_users") for user in report["allowed_users"]),
        *((each["id"], each["rule"], each["at"]) for each in report["rules"]),
    ]
    return table(("ID", "RULE", "SINCE"), rows, f"Nobody is allowed on {report['account']}.")


def _view_refused(report: Report) -> list[Table]:
    rows = [
        (r["account"], r["id"], short_name(r["name"]), r["chat"], short_name(r["group"]), r["at"])
        for r in report["refused"]
    ]
    heads = ("ACCOUNT", "ID", "NAME", "CHAT", "GROUP", "LAST TRY")
    advice = "`lastword allow ACCOUNT` lets you pick one. Anyone can choose any name."
    return table(heads, rows, f"{_nobody(report)} has been refused lately.", advice)


def _view_chats(report: Report) -> list[Table]:
    rows = [
        (each["chat"], each["sender"], shortened(each["name"], 40), each["asked_at"])
        for each in report["chats"]
    ]
    nothing = f"{_nobody(report)} has asked within the retention."
    return table(("CHAT", "SENDER", "NAME", "LAST ASKED"), rows, nothing)


def _nobody(report: Report) -> str:
    return "Nobody" if report["sender"] is None else "Nobody with this id or name"


@operation("read", route="GET /chats", command="chats", view=_view_chats)
async def find_chats(
    context: Context, *, sender: Sender = None, limit: TurnPageLimit = 20, after: After = None
) -> ChatList:
    """List the chats in which someone has asked.

    Threads count as chats, and the latest comes first.
    """
    page = await context.store.people.list_chats(
        sender, ListQuery(limit, after, context.caller.accounts)
    )
    chats = [
        ChatReport(
            chat=a.chat, sender=a.id, name=a.name, asked_at=moment(a.asked_at, "milliseconds")
        )
        for a in page.rows
    ]
    return {"sender": sender, "chats": chats, "next": page.next}


@operation("manage", route="PUT /accounts/{name}/access/{id:.+}")
async def set_rule(
    context: Context, account: AccountName, subject: PersonOrGroup, body: NewRule
) -> RuleSet:
    """Allow or deny a person, or everyone in one group."""
    return await _set_rule(context.registry, account, subject, body.rule)


@operation("manage", route="DELETE /accounts/{name}/access/{id:.+}", command="access clear")
async def clear_rule(context: Context, account: AccountName, subject: PersonOrGroup) -> RuleSet:
    """Take back an allow or a deny, so that allowed_users decides again."""
    return await _set_rule(context.registry, account, subject, None)


async def _set_rule(registry: Registry, account: str, typed: str, rule: Rule | None) -> RuleSet:
    await registry.refresh()
    known, typed = _account_named(registry, account), typed.strip()
    bare = read_id(known, typed.removeprefix(f"{account}:"))
    scope: RuleScope = ""
    if isinstance(known, HostedAccount):  # An app names its people and its chats as it likes.
        scope = "chat " if typed.startswith(f"{account}:") else "person "
    changed = await registry.store.access.set_rule(account, bare, rule, scope)
    subject = _shown(account, scope + bare)
    named = f"The {scope}{subject}" if scope else subject
    summary = _SENTENCES[rule].format(subject=named, account=account)
    return {"account": account, "id": subject, "rule": rule, "changed": changed, "summary": summary}


@operation("read", route="GET /accounts/{name}/access", command="access list", view=_view_rules)
async def list_rules(
    context: Context, account: AccountName, *, limit: RuleLimit = MOST_RULES, after: After = None
) -> RuleList:
    """List who is allowed on an account, and who is denied.

    allowed_users is on the first page.
    """
    registry = context.registry
    await registry.refresh()
    listed = getattr(_account_named(registry, account), "allowed_users", ())
    rules = await registry.store.access.rules(account)
    page = ListQuery(limit, after).cut("rules", rules, lambda rule: Position(rule.at, rule.id))
    return {
        "account": account,
        "allowed_users": [] if after else list(listed),
        "rules": [
            {"id": _shown(account, each.id), "rule": each.rule, "at": moment(each.at)}
            for each in page.rows
        ],
        "next": page.next,
    }


@operation("read", route="GET /refused", command="refused", view=_view_refused)
async def list_refused(
    context: Context,
    account: OneAccount = None,
    *,
    sender: Sender = None,
    limit: Limit = 500,
    after: After = None,
) -> RefusedList:
    """List the people who were not let in.

    The one who wrote last comes first.
    """
    registry, search = context.registry, None if sender is None else PersonSearch(sender)
    await registry.refresh()
    if account:
        registry.get(account)
    names = [account] if account else list(filter(context.caller.may_see, registry.accounts))
    found = [
        (at, name, who)
        async for name, rows in map_in_batches(
            context.store.access.refused, names, ACCOUNTS_AT_ONCE
        )
        for who, at in rows
        if not search or search.matches(name, who.id, who.name)
    ]
    page = ListQuery(limit, after).cut(
        "refused", found, lambda row: Position(row[0], f"{row[1]}:{row[2].id}"), is_descending=True
    )
    refused = [
        RefusedPerson(account=name, id=s.id, name=s.name, chat=s.chat, group=s.group, at=moment(at))
        for at, name, s in page.rows
    ]
    return {"sender": sender, "refused": refused, "next": page.next}


@operation(
    "manage", route="DELETE /accounts/{name}/people/{id:.+}", erases=True, recorded_as="forget"
)
async def forget_person(
    context: Context, account: AccountName, person: PersonOrGroup
) -> PersonErased:
    """Erase all that is stored of a person. This cannot be undone."""
    person = await person_named(context.registry, account, person)
    done = await erasure.forget_person(context.store, account, person)
    open_turns = sum(map(len, done.tainted.values()))
    sentences = [
        f"Erased {person} on {account}. Chats: {len(done.chats)}. Turns: {done.turns}.",
        STILL_OPEN.format(open_turns) if open_turns else "",
        SPOOLING.format(len(done.spooling)) if done.spooling else "",
        KEPT_COMING if done.unfinished else "",
        await complete_erasure(context.store),
    ]
    return {
        "account": account,
        "person": person,
        "chats": sorted(done.chats),
        "turns": done.turns,
        "still_open": open_turns + len(done.spooling) + len(done.unfinished),
        "summary": " ".join(filter(None, sentences)),
    }


@operation("manage", command="forget", erases=True)
async def forget(
    context: Context,
    chat: Annotated[
        str, Names.CHAT, Field(description="Such as telegram:1001. With --person, an account.")
    ],
    *,
    person: Annotated[
        str | None, Field(title="ID", description="Erase this person from all its chats.")
    ] = None,
) -> ChatErased | PersonErased:
    """Erase what is stored about a chat and its threads, or a person. This cannot be undone."""
    if person is not None and ":" in chat:
        raise WrongUsage("with --person, name an account, such as telegram, and not a chat")
    if person is not None:
        return await forget_person(context, chat, person)
    erased = await erasure.forget_chat(context.store, Address.parse(chat))
    turns, others = sum(erased.values()), [name for name in erased if name != chat]
    threads = [name for name in others if Address.parse(name).thread]
    also = f" and its {counted(len(threads), 'thread')}" if threads else ""
    if names := [name for name in others if name not in threads]:
        also += f", also under the name {' and '.join(names)}"
    caveat = await complete_erasure(context.store)
    sentence = f"Erased {chat}{also}: {counted(turns, 'turn')}. {caveat}".strip()
    return {"chat": chat, "threads": threads, "turns": turns, "summary": sentence}


def _account_named(registry: Registry, name: str) -> Account:
    return infer_local(registry, name) or registry.get(name)


def _shown(account: str, stored: str) -> str:
    """A rule's id as it would be typed."""
    if stored.startswith("chat "):
        return f"{account}:{stored.removeprefix('chat ')}"
    return stored.removeprefix("person ")
