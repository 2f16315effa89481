"""Who runs an operation, and what of the deployment they may see."""

from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal["send", "ask", "read", "decide", "manage"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """It is the token's name."""
    scopes: frozenset[Scope] = frozenset(SCOPES)
    accounts: frozenset[str] | None = None
    """With None, it sees every account."""

    def may_see(self, account: str) -> bool:
        return self.accounts is None or account in self.accounts


# No token that is made at run time can have these names.
API_TOKEN = Caller("(settings)")
COMMAND_LINE = Caller("(command line)")
