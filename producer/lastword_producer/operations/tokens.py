"""Makes, lists and revokes the tokens of the HTTP API. Nobody reaches one wider than their own."""

import re
from collections.abc import AsyncIterator
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict

from lastword_shared import clock
from lastword_shared.errors import Conflict, NotFound
from lastword_shared.model.address import ACCOUNT_PATTERN
from lastword_shared.model.tokens import SCOPES, Scope, Token, new_secret
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store.lists.paging import Position
from .callers import Caller, Forbidden
from .reports import Report, Table, moment, table
from .table import After, Context, Limit, Names, OneAccount, operation

ACCOUNTS_PER_TOKEN = 100
_DIGEST_LEFT_OUT = 56
"""A cursor has only the start of a digest, which is enough to tell namesakes apart."""


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", name):
        raise ValueError("it is a letter or a digit, then up to 63 more or any of _.@-")
    return name


def _check_account(name: str) -> str:
    if not re.fullmatch(ACCOUNT_PATTERN, name):
        raise ValueError("it is not an account's name, which is in lower case, such as telegram")
    return name


def _as_words(given: object) -> object:
    """One text may hold several, with commas or spaces between them."""
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        return given
    return list(dict.fromkeys(" ".join(texts).replace(",", " ").split()))


def _in_lower_case(given: object) -> object:
    return given.lower() if isinstance(given, str) else given


TokenName = Annotated[
    str,
    Names.SUBJECT,
    AfterValidator(_check_name),
    Field(title="NAME", description="A token's name, as records will show it."),
]
Scopes = Annotated[
    list[Annotated[Scope, BeforeValidator(_in_lower_case)]],
    Field(min_length=1, title="SCOPES", description=f"Any of {', '.join(SCOPES)}."),
    BeforeValidator(_as_words),
]
Accounts = Annotated[
    list[Annotated[str, AfterValidator(_check_account)]] | None,
    Field(min_length=1, max_length=ACCOUNTS_PER_TOKEN),
    Field(title="ACCOUNTS", description="Only these accounts. Without any, it is for all."),
    BeforeValidator(_as_words),
]


class Rights(TypedDict):
    name: str
    scopes: list[Scope]
    accounts: list[str] | None


class TokenReport(Rights):
    made_by: str
    made_at: str


class MadeToken(TokenReport):
    token: str


class TokenList(TypedDict):
    tokens: list[TokenReport]
    next: str | None


class RevokedToken(TypedDict):
    name: str
    summary: str


def _view_tokens(report: Report) -> list[Table]:
    rows = [
        (
            t["name"],
            ",".join(t["scopes"]),
            ",".join(t["accounts"] or "*"),
            t["made_by"],
            t["made_at"],
        )
        for t in report["tokens"]
    ]
    return table(("TOKEN", "SCOPES", "ACCOUNTS", "MADE BY", "AT"), rows, "No token has been made.")


@operation(None, route="GET /me")
async def get_caller(context: Context) -> Rights:
    """Show the name, the scopes and the accounts of the token that asks."""
    return _rights(context.caller)


@operation(
    "manage",
    route="POST /tokens",
    command="tokens create",
    view=lambda report: [[[report["token"]]]],
    in_body=True,
)
async def create_token(
    context: Context, *, name: TokenName, scopes: Scopes, accounts: Accounts = None
) -> MadeToken:
    """Make a token, and show it once.

    Only its digest is stored, so it is never shown again.
    """
    caller, secret = context.caller, new_secret()
    for scope in scopes:
        caller.check_scope(scope)
    token = Token(
        name, tuple(scopes), tuple(accounts) if accounts else None, caller.name, clock.now()
    )
    if not caller.covers(Caller.of(token)):
        raise Forbidden("a token makes none wider than itself: name some accounts from /v1/me")
    await retry_redis(lambda: context.store.tokens.add(secret, token, caller.accounts), BRIEFLY)
    return {**_described(token), "token": secret}


@operation(
    "manage",
    route="GET /tokens",
    command="tokens list",
    view=_view_tokens,
    starts_redis=True,
    is_recorded=False,
)
async def list_tokens(
    context: Context, *, account: OneAccount = None, limit: Limit = 100, after: After = None
) -> TokenList:
    """List the tokens that were made at run time, by name."""
    tokens: list[TokenReport] = []
    last, cursor = Position.read(after, "tokens"), None
    async for entry, token in _visible(context, account, f"{last.id}~" if last else ""):
        if len(tokens) == limit:
            return {"tokens": tokens, "next": cursor}
        tokens.append(_described(token))
        cursor = Position(0, entry[:-_DIGEST_LEFT_OUT]).as_cursor("tokens")
    return {"tokens": tokens, "next": None}


@operation("manage", route="DELETE /tokens/{name}", command="tokens revoke", starts_redis=True)
async def revoke_token(
    context: Context, name: TokenName, *, account: OneAccount = None
) -> RevokedToken:
    """Revoke a token at once, and end its streams.

    The tokens that it has made stay.
    """
    entries = []
    async for entry, token in _visible(context, account, name):
        if token.name != name:
            break
        entries.append(entry)
    if not entries:
        raise NotFound(f"there is no token named {name}")
    if len(entries) > 1:
        raise Conflict(f"several accounts have a token named {name}, so give its account too")
    await retry_redis(lambda: context.store.tokens.revoke(entries[0]), BRIEFLY)
    return {"name": name, "summary": f"The token {name} is revoked."}


async def _visible(
    context: Context, account: str | None, start: str
) -> AsyncIterator[tuple[str, Token]]:
    caller = context.caller
    async for entry, token in context.store.tokens.each(
        [account] if account else caller.accounts, start
    ):
        if caller.covers(Caller.of(token)):
            yield entry, token


def _rights(caller: Caller) -> Rights:
    return {
        "name": caller.name,
        "scopes": [scope for scope in SCOPES if scope in caller.scopes],
        "accounts": None if caller.accounts is None else sorted(caller.accounts),
    }


def _described(token: Token) -> TokenReport:
    return {**_rights(Caller.of(token)), "made_by": token.made_by, "made_at": moment(token.made_at)}
