"""The tokens that are made at run time. Each is stored under the digest of its secret.

A token's *entry* is its name and that digest. It is listed among all tokens and among those of
each of its accounts, in sorted sets whose order is that of the names.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from typing import NamedTuple

from lastword_shared import codec
from lastword_shared.errors import Conflict, LimitExceeded
from lastword_shared.model.tokens import SECRET, Token
from lastword_shared.redis.link import named
from lastword_shared.redis.shards import Shards

MOST_TOKENS = 200
"""For one account, and as many again for all accounts."""
_AT_ONCE = 100


class TurnOrigin(NamedTuple):
    chat: str
    token: str | None
    """It names the token that began the turn, if that was made at run time."""


@dataclass(frozen=True)
class Tokens:
    shards: Shards

    async def find(self, secret: str) -> Token | None:
        """Returns None for a secret that is malformed, unknown or revoked."""
        return await self._get(_digest(secret)) if SECRET.fullmatch(secret) else None

    async def add(self, secret: str, token: Token, among: Collection[str] | None) -> None:
        """Its name must be new among the tokens that reach these accounts, or among all."""
        verdict = await self.shards.home.admit(
            "add_token",
            digest=_digest(secret),
            record=codec.dump(token),
            among=among and list(among),
            most=MOST_TOKENS,
        )
        if verdict == "taken":
            raise Conflict(f"a token is named {token.name} already: choose another name")
        if verdict == "full":
            raise LimitExceeded(f"{MOST_TOKENS} tokens may be for one account, or for all")

    async def each(
        self, accounts: Collection[str] | None, start: str = ""
    ) -> AsyncIterator[tuple[str, Token]]:
        """Yields each entry after `start` with its token: all, or those of these accounts."""
        home = self.shards.home
        keys = [home.key("tokens_of", account) for account in accounts or ()]
        while True:
            ranges = (
                home.command("ZRANGE", key, f"({start}", "+", "BYLEX", "LIMIT", 0, _AT_ONCE)
                for key in ([home.key("tokens")] if accounts is None else keys)
            )
            if not (entries := sorted(set().union(*await asyncio.gather(*ranges)))[:_AT_ONCE]):
                return
            found = await asyncio.gather(*(self._get(entry.split()[1]) for entry in entries))
            for start, token in zip(entries, found, strict=True):
                if token:
                    yield start, token

    async def revoke(self, entry: str) -> None:
        async with self.shards.home.confirming():
            await self.shards.home.script("revoke_token", entry=entry)

    async def withdraw_account(self, account: str, but: str = "") -> None:
        """Takes an account from every token but that one, and revokes those that had no other."""
        async with self.shards.home.confirming():
            await self.shards.home.script("withdraw_account", account=account, but=but)

    async def note_origin(self, chat: str, turn: str, token: str) -> None:
        """Notes which token began a turn."""
        link = self.shards.of_chat(chat)
        async with link.confirming():
            await link.script("note_origin", turn=turn, token=token)

    async def read_origin(self, turn: str) -> TurnOrigin | None:
        """Returns None if there is no such turn."""
        found = named(await (await self.shards.of_turn(turn)).script("read_origin", turn=turn))
        return TurnOrigin(found.chat, found.token) if found.chat else None

    async def _get(self, digest: str) -> Token | None:
        stored = await self.shards.home.command("GET", self.shards.home.key("token", digest))
        return codec.load(Token, stored) if stored else None


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
