"""Calls to the server: its address, its errors, and patience while it is away."""

import asyncio
import os
import time
from typing import Any
from urllib.parse import quote

import httpx2

from lastword_client.values import Json, LastwordError, Refused, Unavailable

DEFAULT_URL = "http://127.0.0.1:8080"
# The server may hold an answer for a minute while it waits for its Redis.
_TIMEOUT = httpx2.Timeout(70, connect=5)


class Server:
    def __init__(
        self,
        url: str,
        token: str | None,
        retry_seconds: float,
        transport: httpx2.AsyncBaseTransport | None,
    ) -> None:
        token = (os.environ.get("LASTWORD_HTTP__API_TOKEN", "") if token is None else token).strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise ValueError(
                "give the server's API token, one line of ASCII, as `token` or in "
                "LASTWORD_HTTP__API_TOKEN"
            )
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"the server's URL starts with http:// or https://, as {DEFAULT_URL}")
        self.retry_seconds = retry_seconds
        self.http = httpx2.AsyncClient(
            base_url=url.rstrip("/").removesuffix("/v1") + "/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None),  # each turn that is written holds one
            transport=transport,
        )

    async def call(self, method: str, path: str, **options: Any) -> Json:
        """Makes a call that is safe to repeat."""
        give_up_at, pause = None, 0.1
        while True:
            try:
                return await self.call_once(method, path, **options)
            except Unavailable:
                give_up_at = give_up_at or time.monotonic() + self.retry_seconds
                if time.monotonic() + pause > give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2)

    async def call_once(self, method: str, path: str, **options: Any) -> Json:
        try:
            response = await self.http.request(method, path, **options)
        except httpx2.TransportError as error:
            raise unreachable(error) from error
        if not response.is_success:
            raise error_in(response)
        try:
            fields: Json = response.json()
        except ValueError:
            raise error_in(response) from None
        return fields


def chat_path(chat: str, rest: str) -> str:
    return f"/chats/{quote(chat, safe=':')}/{rest}"


def key_header(key: str) -> dict[bytes, bytes]:
    if not isinstance(key, str) or not key or key != key.strip() or not key.isprintable():
        raise ValueError("a key is one line of text, with no space at either end")
    return {b"Idempotency-Key": key.encode()}


def unreachable(error: httpx2.TransportError) -> Unavailable:
    return Unavailable(f"the lastword server did not answer ({type(error).__name__})")


def error_in(response: httpx2.Response) -> LastwordError:
    try:
        body = response.json()
        refusal = Refused(body["error"]["code"], body["error"]["message"], body.get("turn"))
    except (ValueError, LookupError, TypeError):  # a proxy answered, or some other server
        refusal = Refused("unexpected", f"HTTP {response.status_code}: check the server's URL")
    return Unavailable(refusal.message) if response.status_code in (502, 503, 504) else refusal
