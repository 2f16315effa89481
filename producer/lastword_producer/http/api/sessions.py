"""Whose token a request has, from its first byte to its last.

Nothing is cached. A token is read when a request comes, and again before each piece that the
request brings or is sent, so a revocation holds at once on every replica.
"""

import asyncio
import hashlib
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from aiohttp import web
from pydantic import SecretStr

from lastword_producer.operations.callers import API_TOKEN, Caller
from lastword_shared.errors import Disabled, LastwordError, Unavailable
from lastword_shared.model.tokens import SECRET
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store import Store
from lastword_shared.tasks import SingleFlight, in_background

WATCH_SECONDS = 0.5
"""A request that is only waiting ends this soon after its token."""


class Unauthorized(LastwordError):
    def __init__(self) -> None:
        super().__init__("send a token that is not revoked, as Authorization: Bearer TOKEN")


class Session:
    """The requests that are under way with one token, which share each reading of it."""

    def __init__(self, store: Store, secret: str | None) -> None:
        """Without a secret it is that of the settings' token, which nothing revokes."""
        self._store, self._secret = store, secret
        self._caller = None if secret else API_TOKEN
        self._reader = SingleFlight(self._read)

    @property
    def caller(self) -> Caller:
        """As it was at the last reading. A token loses an account that is erased."""
        if self._caller is None:
            raise Unauthorized
        return self._caller

    async def confirm(self, account: str | None = None, seconds: float = BRIEFLY) -> None:
        """Raises unless the token still stands, and is still for this account."""
        if self._secret:
            await retry_redis(self._reader.refresh, seconds)
            self._check(account)

    @asynccontextmanager
    async def watching(self, account: str | None = None) -> AsyncIterator[None]:
        """Interrupts the block with what `confirm` would raise."""
        if not self._secret:
            yield
            return

        async def watch() -> None:
            while (caller := self._caller) and (account is None or caller.may_see(account)):
                await asyncio.sleep(WATCH_SECONDS / 2)
                with suppress(Unavailable):
                    await self._reader.refresh(max_age=WATCH_SECONDS / 2)
            scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope, in_background(watch()):
                yield
        except TimeoutError:
            self._check(account)
            raise

    def _check(self, account: str | None) -> None:
        caller = self.caller
        if account:
            caller.check_account(account)

    async def _read(self) -> None:
        token = await self._store.tokens.find(self._secret or "")
        self._caller = Caller.of(token) if token else None


class Sessions:
    def __init__(self, store: Store, api_token: SecretStr | None) -> None:
        self._store, self._operators = store, Session(store, None)
        self._api_token = _digest(api_token.get_secret_value()) if api_token else b""
        self._open = WeakValueDictionary[str, Session]()

    def check_open(self) -> None:
        if not self._api_token:
            raise Disabled("the API is closed: set LASTWORD_HTTP__API_TOKEN to open it")

    async def admit(self, request: web.Request) -> Session:
        """Raises `Unavailable` if the tokens cannot be read."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := given.strip()):
            raise Unauthorized
        if hmac.compare_digest(_digest(secret), self._api_token):
            return self._operators
        if not SECRET.fullmatch(secret):
            raise Unauthorized
        session = self._open.setdefault(secret, Session(self._store, secret))
        await session.confirm()
        return session


def _digest(token: str) -> bytes:
    """Of one length, so that the time taken does not tell the token's either."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
