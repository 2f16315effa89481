"""Passes, each of which opens one hosted chat for one person and for a limited time.

A token is its claims, a random secret and its time of issue. Redis holds only that time and a
digest of the rest, so a token that was changed matches nothing, and a copy of the database opens
no chat. A token without a time counts as older than any erasure.
"""

import base64
import hashlib
import re
import secrets
from dataclasses import dataclass

from pydantic import TypeAdapter

from lastword_shared.model.address import Address, PassHolder, Person
from lastword_shared.redis.link import named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards

MOST_PASSES = 1000
"""For one chat."""
TOKEN_CHARACTERS = 4000

_TOKEN = re.compile(r"(?P<digested>(?P<claims>[\w-]+)\.[\w-]+)(?P<time>\.\d{1,15})?", re.ASCII)
_CLAIMS = TypeAdapter(tuple[str, str, str])


@dataclass(frozen=True)
class Passes:
    shards: Shards

    async def issue(self, holder: PassHolder, seconds: float) -> tuple[str, float]:
        """Returns the token, and when it expires."""
        claims = _CLAIMS.dump_json((str(holder.chat), holder.person.id, holder.person.name))
        encoded = base64.urlsafe_b64encode(claims).decode().rstrip("=")
        token = f"{encoded}.{secrets.token_urlsafe(24)}"
        reply = await self.shards.of_chat(holder.chat).admit(
            "issue_pass",
            chat=str(holder.chat),
            person=holder.person.id,
            digest=_digest(token),
            lifetime=ms(seconds),
            most=MOST_PASSES,
        )
        return f"{token}.{named(reply).issued_at}", int(named(reply).expires_at) / 1000

    async def holder_of(self, token: str) -> PassHolder | None:
        """Returns None for a token that is malformed, forged, expired, revoked or erased."""
        if len(token) > TOKEN_CHARACTERS or not (parts := _TOKEN.fullmatch(token)):
            return None
        try:
            claims = base64.urlsafe_b64decode(parts["claims"] + "==")
            name, person, person_name = _CLAIMS.validate_json(claims)
            chat = Address.parse(name)
        except ValueError:
            return None
        issued_at = parts["time"] or ""
        is_valid = await self.shards.of_chat(chat).script(
            "check_pass",
            chat=name,
            person=person,
            member=_digest(parts["digested"]) + issued_at,
            issued_at=int(issued_at[1:] or 0),
        )
        return PassHolder(chat, Person(person, person_name)) if is_valid else None

    async def revoke(self, chat: Address) -> None:
        """Ends every pass for the chat."""
        link = self.shards.of_chat(chat)
        await link.command("DEL", link.key("passes", str(chat)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
