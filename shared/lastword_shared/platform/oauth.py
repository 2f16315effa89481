"""Fetches an account's OAuth access token, and keeps it until shortly before it expires."""

import asyncio
import math
import re
from collections.abc import Mapping
from urllib.parse import urlencode

from lastword_shared import clock
from lastword_shared.codec import dig
from lastword_shared.settings.guard import Guard
from lastword_shared.tasks import SingleFlight
from .adapter import BadCredentials, Failed, Throttled, Unknown
from .http import Http, Response, seconds

REQUEST_SECONDS = 10
RENEWAL_SECONDS = 300
"""A token is renewed this long before it expires, but not in the first half of its life."""
ASSUMED_LIFETIME_SECONDS = 600

NoToken = BadCredentials | Throttled | Failed
"""The outcome of the call that needed the token. It was not made, so it is never `Unknown`."""

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class AccessTokens:
    """One account's. Those who need a new token at the same time share one request."""

    def __init__(
        self, url: str, grant: Mapping[str, str], *, guard: Guard | None, check: str
    ) -> None:
        """`grant` is the form to post to `url`. `check` names the settings that both come from."""
        self._url, self._grant, self._guard, self._check = url, grant, guard, check
        self._fetching = SingleFlight(self._fetch)
        self._latest: str | NoToken = ""
        self._renew_at = -math.inf

    @property
    def has_token(self) -> bool:
        """Whether `get` would return without a request."""
        return clock.monotonic() < self._renew_at

    async def get(self) -> str | NoToken:
        if not self.has_token:
            await asyncio.shield(self._fetching.start())
        return self._latest

    def discard(self) -> None:
        """Drops the token, as when a server has refused it, so that `get` fetches another."""
        self._renew_at = -math.inf

    async def close(self) -> None:
        await self._fetching.close()

    async def _fetch(self) -> None:
        async with Http(self._url, _FORM, guard=self._guard) as http:
            form = urlencode(self._grant).encode()
            response = await http.request("POST", data=form, silence=REQUEST_SECONDS)
        reply = response.fields() if isinstance(response, Response) else {}
        if re.fullmatch("[!-~]+", token := dig(reply, str, "access_token")):
            lifetime = seconds(reply.get("expires_in"), ASSUMED_LIFETIME_SECONDS)
            self._latest = token
            self._renew_at = clock.monotonic() + max(lifetime - RENEWAL_SECONDS, lifetime / 2)
        else:
            self._latest = _refusal(response, self._check)


def _refusal(response: Response | Failed | Unknown, check: str) -> NoToken:
    """Why a response has no token. Only its codes are named, since its words may quote a secret."""
    if not isinstance(response, Response):
        return Failed(f"no OAuth token: {response.reason}")
    if response.status == 429:
        return Throttled(response.retry_after(5), whole_account=True)
    reply, reason = response.fields(), f"no OAuth token: HTTP {response.status}"
    if re.fullmatch(r"[a-z]+(_[a-z]+){1,3}", code := dig(reply, str, "error")):
        reason += f" {code}"
    if microsofts := re.match(r"AADSTS[0-9]{1,10}", dig(reply, str, "error_description")):
        reason += f" {microsofts[0]}"
    # A proxy's verdict has no `error`, and says nothing about the credentials.
    if response.status in (400, 401, 403) and "error" in reply:
        return BadCredentials(f"{reason}; check the account's {check}")
    return Failed(f"{reason}; if this lasts, check the account's {check}")
