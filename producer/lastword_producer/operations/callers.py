"""Who runs an operation, and what of the deployment they may see."""

from dataclasses import dataclass
from typing import Self

from lastword_shared.errors import LastwordError, NotFound
from lastword_shared.model.prompts import OPERATOR
from lastword_shared.model.tokens import SCOPES, Scope, Token
from lastword_shared.model.turn import turn_id


class Forbidden(LastwordError):
    """The caller's token is not wide enough."""


class UnknownAccount(NotFound):
    """There is no such account, or none that the caller may see."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """It is the token's name."""
    scopes: frozenset[Scope] = frozenset(SCOPES)
    accounts: frozenset[str] | None = None
    """With None, it sees every account."""

    @classmethod
    def of(cls, token: Token) -> Self:
        accounts = None if token.accounts is None else frozenset(token.accounts)
        return cls(token.name, frozenset(token.scopes), accounts)

    @property
    def is_operator(self) -> bool:
        """Whether it has the settings or their token, and not a token that was made at run time."""
        return self in (API_TOKEN, COMMAND_LINE, LIBRARY)

    def may_see(self, account: str) -> bool:
        return self.accounts is None or account in self.accounts

    def covers(self, other: "Caller") -> bool:
        """Whether the other is no wider than this one."""
        if self.accounts is not None and not (other.accounts and other.accounts <= self.accounts):
            return False
        return other.scopes <= self.scopes

    def check_scope(self, scope: Scope) -> None:
        if scope not in self.scopes:
            raise Forbidden(f"this needs the scope {scope}, which the token {self.name} lacks")

    def check_account(self, account: str) -> None:
        """Raises unless it may see the account, in the same words whether or not that exists."""
        if not self.may_see(account):
            raise UnknownAccount(
                f"there is no account named {account[:40]!r} for this token: see /v1/me"
            )

    def hide_other_chats(self, value: object) -> None:
        """Changes plain JSON, so that a prompt asked on another account seems the operator's."""
        if self.accounts is None:
            return
        if isinstance(value, dict):
            if (chat := value.get("ask_in")) and not self.may_see(str(chat).partition(":")[0]):
                value |= {"ask_in": "", "approvers": [OPERATOR], "mentions": []}
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            self.hide_other_chats(item)

    def own_key(self, key: str | None) -> str | None:
        """Each token has idempotency keys of its own, so none can find or resume another's turn."""
        return key if key is None or self.is_operator else turn_id(f"token {self.name}", key)


# No token that is made at run time can have these names.
API_TOKEN = Caller("(settings)")
COMMAND_LINE = Caller("(command line)")
LIBRARY = Caller("(library)")
