"""A token of the HTTP API that is made at run time. See docs/tokens.md."""

import re
import secrets
from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal["send", "ask", "read", "decide", "manage"]
SCOPES: tuple[Scope, ...] = get_args(Scope)

SECRET_START = "lwt_"
SECRET = re.compile(SECRET_START + "[0-9a-f]{64}")
"""Every secret has this shape, so a process can mask one that it has never met."""


def new_secret() -> str:
    return SECRET_START + secrets.token_hex(32)


@dataclass(frozen=True, slots=True)
class Token:
    """What is stored of a token. Its secret is not."""

    name: str
    scopes: tuple[Scope, ...]
    accounts: tuple[str, ...] | None
    """With None, it is for every account."""
    made_by: str
    made_at: float
