"""A hook's endpoint: one signed request to it, and the circuit breakers that spare it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import aiohttp
from yarl import URL

from lastword_shared import clock
from lastword_shared.platform.http import proxy_for, retry_after
from lastword_shared.settings.hooks import HookSettings
from lastword_shared.settings.signing import Signer
from lastword_shared.telemetry import metrics

log = logging.getLogger(__name__)

FAILURES_TO_OPEN = 5
LONGEST_PAUSE = 30
LONGEST_PAUSE_FOR_UNTRIED = 5
LONGEST_RETRY_AFTER = 600
BODY_BYTES, BODY_SECONDS = 64_000, 1
"""A response's body is read only so that its connection can serve again, and only so far."""


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    """It never quotes the URL or the response, either of which may hold a secret."""
    retry_after: float = 0


def pause_after(failing_for: float, longest: float = LONGEST_PAUSE) -> float:
    """A pause grows with the outage, so the end of a short one is soon noticed."""
    return min(max(1, failing_for / 20), longest)


class Breaker:
    """It opens after some failures in a row, and then lets one probe through after each pause."""

    def __init__(self, longest_pause: float) -> None:
        self._longest_pause = longest_pause
        self._failures = 0
        self._failing_since = self._probed_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def admit(self, now: float) -> bool:
        if self.is_open:
            if now - self._probed_at < pause_after(now - self._failing_since, self._longest_pause):
                return False
            self._probed_at = now
        return True

    def failed(self, now: float) -> None:
        if not self._failures:
            self._failing_since = now
        if not self.is_open:
            self._probed_at = now
        self._failures += 1

    def reset(self) -> None:
        self._failures = 0


class Endpoint:
    """That an event fails again says little of the endpoint, since the event may be to blame. So
    retries have a breaker of their own, and never hold back an event that has not been tried."""

    def __init__(self, hook: HookSettings) -> None:
        self._hook, self._proxy = hook, proxy_for(hook.url)
        self._signer = Signer(hook.secret, hook.spare_secret)
        self.untried, self.retries = Breaker(LONGEST_PAUSE_FOR_UNTRIED), Breaker(LONGEST_PAUSE)
        self.throttled_until = 0.0

    async def post(self, event_id: str, payload: bytes, is_retry: bool) -> Failure | None:
        failure, now = await self._request(event_id, payload), clock.monotonic()
        metrics.HOOK_CALLS.labels(self._hook.name, "failed" if failure else "done").inc()
        was_down = self.untried.is_open
        if not failure:
            self.untried.reset()
            self.retries.reset()
            if was_down:
                log.info("the hook %s works again", self._hook.name)
        elif is_retry:
            self.retries.failed(now)
        else:
            self.untried.failed(now)
            self.throttled_until = max(self.throttled_until, now + failure.retry_after)
            if self.untried.is_open and not was_down:
                log.error("the hook %s is down: %s", self._hook.name, failure.reason)
        return failure

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _url(self) -> URL:
        return URL(self._hook.url)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # The sink bounds the requests in flight.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "lastword"},
            timeout=aiohttp.ClientTimeout(total=self._hook.timeout_seconds),
            auto_decompress=False,
        )

    async def _request(self, event_id: str, payload: bytes) -> Failure | None:
        headers = self._signer.headers(event_id, payload)
        try:
            async with self._session.post(
                self._url, data=payload, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                if not response.content.is_eof():
                    with suppress(EOFError, aiohttp.ClientError, OSError):
                        async with asyncio.timeout(BODY_SECONDS):
                            await response.content.readexactly(BODY_BYTES)
        except TimeoutError:
            return Failure(f"no response within {self._hook.timeout_seconds:g} s")
        except aiohttp.ClientConnectorError as error:
            return Failure(f"could not connect ({type(error).__name__})")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return Failure(f"no response ({type(error).__name__})")
        if 200 <= response.status < 300:
            return None
        advice = ", and a redirect is not followed" if 300 <= response.status < 400 else ""
        wait = min(retry_after(response.headers), LONGEST_RETRY_AFTER)
        return Failure(f"HTTP {response.status}{advice}", wait)
