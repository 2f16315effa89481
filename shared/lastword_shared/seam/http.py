"""One HTTP call with no retry, which tells "never sent" from "may have been sent"."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
import orjson

from lastword_shared.seam.adapter import CALL_SECONDS, Failed, Unknown
from lastword_shared.seam.proxy import proxy_for

MAX_RESPONSE_BYTES = 8_000_000
MAX_WAIT_SECONDS = 86_400

# The total leaves room for an upload; delivery sets a tighter deadline on other calls.
_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10, sock_read=CALL_SECONDS)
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
        value = self.json()
        return value if isinstance(value, dict) else {}

    def retry_after(self, default: float = 1) -> float:
        """The wait that the Retry-After header asks for, in seconds or as a date."""
        header = self.headers.get("Retry-After", "")
        date = parsedate_tz(header)
        return seconds(mktime_tz(date) - time.time() if date else header, default)


def seconds(value: Any, default: float) -> float:
    """A wait that a server named, or the default if it makes no sense."""
    try:
        wait = float(value)
    except (TypeError, ValueError):
        return default
    return min(wait, MAX_WAIT_SECONDS) if 0 < wait < math.inf else default


class Http:
    """One account's connections to one server. Build it inside the event loop."""

    def __init__(self, base_url: str, headers: Mapping[str, str] | None = None) -> None:
        self._base_url = base_url
        self._session = aiohttp.ClientSession(
            # A chat has one call in flight, so `delivery.max_chats` already bounds connections.
            connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "lastword", **(headers or {})},
            proxy=proxy_for(base_url),
            timeout=_TIMEOUT,
        )
        # Or aiohttp repeats a GET, PUT or DELETE whose connection drops. It has no public switch.
        self._session._retry_connection = False

    async def request(
        self,
        method: str,
        path: str = "",
        *,
        json: object = None,
        data: bytes | aiohttp.FormData | None = None,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response | Failed | Unknown:
        """`path` is appended to the base URL as it is. Give `json` or `data`, not both."""
        if json is not None:
            data = orjson.dumps(json)
            headers = {"Content-Type": "application/json", **(headers or {})}
        # A reason names only the error's class, since its text may quote a URL with a token in it.
        try:
            async with self._session.request(
                method,
                self._base_url + path,
                data=data,
                params=params,
                headers=headers,
                allow_redirects=False,
            ) as response:
                return await _read(response)
        except NEVER_SENT as error:
            return Failed(f"could not connect ({type(error).__name__})")
        except (aiohttp.ClientError, OSError) as error:
            return Unknown(f"no response ({type(error).__name__})")

    async def close(self) -> None:
        await self._session.close()


async def _read(response: aiohttp.ClientResponse) -> Response | Unknown:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            return Unknown(f"the response is over {MAX_RESPONSE_BYTES:,} bytes")
    return Response(response.status, response.headers, bytes(body))
