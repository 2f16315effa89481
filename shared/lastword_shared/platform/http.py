"""One HTTP call with no retry, which tells "never sent" from "may have been sent"."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property, lru_cache
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from yarl import URL

from lastword_shared import clock
from lastword_shared.codec import as_object
from lastword_shared.notices import Notice
from lastword_shared.settings.guard import Guard, PrivateAddress
from .adapter import CALL_SECONDS, BadContent, BadCredentials, Failed, Outcome, Throttled, Unknown
from .inbound import FetchFailed, TooLarge, Unreadable

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str, guard: Guard | None = None) -> str | None:
    """What HTTPS_PROXY or HTTP_PROXY names for this URL, unless NO_PROXY exempts it.

    A guarded connection takes none, since the guard could not see where a proxy goes.
    """
    parts = urlsplit(url)
    proxy = None if guard else getproxies().get(parts.scheme)
    if not proxy or parts.hostname in _THIS_MACHINE or proxy_bypass(parts.netloc.split("@")[-1]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def connector(guard: Guard | None, **options: Any) -> aiohttp.TCPConnector:
    """It has no limit on connections, and the guard sees each of them before it is made."""
    factory = guard.open_socket if guard else None
    return aiohttp.TCPConnector(limit=0, socket_factory=factory, **options)


def cause_of(error: BaseException) -> str:
    """Names a failure by its class, since its text may quote a URL with a token in it."""
    cause = getattr(error, "os_error", error)
    return str(cause.strerror) if isinstance(cause, PrivateAddress) else type(error).__name__


MAX_RESPONSE_BYTES = 8_000_000
MAX_WAIT_SECONDS = 86_400
MAX_REDIRECTS = 3

NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """None if the body is not JSON, as with a gateway's error page."""
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return None

    def fields(self) -> dict[str, Any]:
        """The body if it is a JSON object, and else an empty one."""
        return as_object(self.json())

    def retry_after(self, default: float = 1) -> float:
        return retry_after(self.headers, default)


def retry_after(headers: Mapping[str, str], default: float = 0) -> float:
    """The seconds that a response asks to wait, by `retry-after-ms`, or else by `Retry-After`,
    which holds seconds or a date."""
    with suppress(KeyError, ValueError):
        if wait := seconds(float(headers["retry-after-ms"]) / 1000, 0):
            return wait
    header = headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):  # from a year that no calendar has
        if date := parsedate_tz(header):
            return seconds(mktime_tz(date) - clock.now(), default)
    return seconds(header, default)


def seconds(value: Any, default: float) -> float:
    """A wait that a server named, or the default if it makes no sense."""
    try:
        wait = float(value)
    except (TypeError, ValueError):
        return default
    return min(wait, MAX_WAIT_SECONDS) if 0 < wait < math.inf else default


class Http:
    """One account's connections to one server. `async with` closes them at its end."""

    def __init__(
        self, base_url: str, headers: Mapping[str, str] | None = None, *, guard: Guard | None = None
    ) -> None:
        self._base_url, self._headers, self._guard = base_url, dict(headers or {}), guard
        self._proxy = proxy_for(base_url, guard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """It opens at the first call, since nobody closes what a role built and never ran."""
        session = aiohttp.ClientSession(
            # A chat has one call in flight, so `delivery.max_chats` already bounds connections.
            connector=connector(self._guard, ttl_dns_cache=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "lastword"},
            timeout=_timeout(CALL_SECONDS),
        )
        # Or aiohttp repeats a GET, PUT or DELETE whose connection drops. It has no public switch.
        session._retry_connection = False
        return session

    async def request(
        self,
        method: str,
        path: str = "",
        *,
        json: object = None,
        data: bytes | aiohttp.FormData | None = None,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        silence: float = CALL_SECONDS,
    ) -> Response | Failed | Unknown:
        """`path` is appended to the base URL as it is. Give `json` or `data`, not both.

        `silence` is how many seconds the server may say nothing, as in a long poll.
        """
        if json is not None:
            data = orjson.dumps(json)
            headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            async with self._session.request(
                method,
                self._base_url + path,
                data=data,
                params=params,
                headers={**self._headers, **(headers or {})},
                proxy=self._proxy,
                timeout=_timeout(silence),
                allow_redirects=False,
            ) as response:
                return await _read(response, MAX_RESPONSE_BYTES)
        except TooLarge:
            return Unknown(f"the response is over {MAX_RESPONSE_BYTES:,} bytes")
        except NEVER_SENT as error:
            return Failed(f"could not connect ({cause_of(error)})")
        except (aiohttp.ClientError, OSError) as error:
            return Unknown(f"no response ({cause_of(error)})")

    async def download(
        self, url: str, max_bytes: int, *, only_from: Callable[[URL], bool] | None = None
    ) -> Response:
        """Fetches a whole URL, through redirects, and raises as `RemoteFile.fetch` should.

        The account's headers go only to its own server. With `only_from`, they go to each address
        that it accepts, and no other address is called.
        """
        target, server = URL(), URL(self._base_url)
        try:
            for _ in range(1 + MAX_REDIRECTS):
                target = target.join(URL(url))
                if only_from and not only_from(target):
                    raise Unreadable(Notice("files.not_uploaded"))
                trusted = only_from or target.origin() == server.origin()
                async with self._session.get(
                    target,
                    headers=self._headers if trusted else None,
                    proxy=proxy_for(str(target), self._guard),
                    allow_redirects=False,
                ) as response:
                    if response.status >= 400:
                        raise FetchFailed(f"HTTP {response.status}", response.status)
                    if response.status < 300:
                        return await _read(response, max_bytes)
                    url = response.headers.get("Location", "")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise FetchFailed(cause_of(error)) from None
        raise FetchFailed("too many redirects")

    def websocket(
        self, url: str, ping_seconds: float
    ) -> AbstractAsyncContextManager[aiohttp.ClientWebSocketResponse]:
        """Connects to a whole URL, without the account's headers. It raises aiohttp's errors."""
        return self._session.ws_connect(url, heartbeat=ping_seconds, proxy=self._proxy)

    async def close(self) -> None:
        await self._session.close()


@lru_cache
def _timeout(silence: float) -> aiohttp.ClientTimeout:
    # The total leaves room for an upload; delivery sets a tighter deadline on other calls.
    return aiohttp.ClientTimeout(total=silence + 90, connect=10, sock_read=silence)


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> Response:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise TooLarge
    return Response(response.status, response.headers, bytes(body))


def unread_bytes(content: aiohttp.StreamReader) -> bytes:
    """What arrived before a connection was lost. Every public way to read it raises instead."""
    return content._read_nowait(-1)


def by_status(response: Response, *, check: str, wait: float) -> Outcome:
    """The outcome of a failed call, as far as its status tells. That is never `Permanent` or
    `Gone`, which only the platform's own errors can tell.

    `check` names the account's credentials. `wait` is for a server that throttles, and does not
    say for how long.
    """
    status = response.status
    if status == 429 or (status == 503 and "Retry-After" in response.headers):
        return Throttled(response.retry_after(wait), whole_account=True)
    if status in (401, 403):
        return BadCredentials(f"HTTP {status}; check the account's {check}")
    if status == 413:
        return BadContent("HTTP 413: too large for the server")
    if 300 <= status < 400:
        return Failed(f"HTTP {status}: a redirect is not followed; check the account's URL")
    if 400 <= status < 500 or status == 503:
        return Failed(f"HTTP {status}")
    return Unknown(f"HTTP {status}")
