"""One app's way in: Socket Mode with an `app_token`, and the Events API with a `signing_secret`.

The SDK's own socket client is not used. When a connection fails it tries the same address for
ever, though an address expires, and it logs that address with the ticket in it.
"""

import asyncio
import logging
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qs

import orjson
from aiohttp import ClientError, ClientWebSocketResponse, WSMessage, WSMsgType
from slack_sdk.signature import SignatureVerifier

from lastword_shared import clock
from lastword_shared.codec import Json
from lastword_shared.errors import Unavailable
from lastword_shared.platform.inbound import FetchFailed, Inbound, Press
from lastword_shared.platform.source import Inlet, NotSigned, Post, Reply, Source
from lastword_shared.tasks import Backoff, cancel, spawn, wait_for
from . import SlackSettings
from .client import Declined, WebApi
from .gaps import Gaps, Heard, History
from .messages import SlackReader

log = logging.getLogger(__name__)

SIGN_IN_SECONDS = 2
"""How long a posted event waits for the bot to sign in. Slack waits 3 s for the answer."""
PROFILE_SECONDS = 1
"""How long a press waits for the name and the language of whoever pressed."""
PING_SECONDS = 10
LONGEST_PAUSE_SECONDS = 8


class SlackSource(Source):
    def __init__(self, name: str, account: SlackSettings) -> None:
        self._name, self._account = name, account
        self._api = WebApi(account)
        self._reader: SlackReader
        self._gaps: Gaps
        self._signed_in = asyncio.Event()
        self._presses: set[asyncio.Task[None]] = set()

    async def run(self, inlet: Inlet) -> None:
        app_token, secret = self._account.app_token, self._account.signing_secret
        verifier = secret and SignatureVerifier(secret.get_secret_value())
        webhook = verifier and partial(self._posted, inlet, verifier)
        try:
            with inlet.serving(webhook) if webhook else nullcontext():
                if not (app_token or webhook):
                    log.info("%s: has no app_token or signing_secret, so it only sends", self._name)
                    await asyncio.Future()
                await self._sign_in(inlet)
                with inlet.parsing(self._parse):
                    await inlet.lead(partial(self._lead, inlet))
        finally:
            if self._presses:  # Slack has had their acknowledgement.
                await asyncio.wait(self._presses)
            await self._api.http.close()

    async def _lead(self, inlet: Inlet) -> None:
        """Slack deals events out among connections, so a second would upset their order."""
        app_token = self._account.app_token
        async with self._gaps.closing():
            if app_token:
                await self._connect(inlet, app_token.get_secret_value())
            self._gaps.began_to_hear()
            await asyncio.Future()

    async def _parse(self, payload: Json) -> Inbound | None:
        return next(iter(self._reader.read(payload)), None)

    async def _sign_in(self, inlet: Inlet) -> None:
        bot = await self._insist("auth.test", "user_id", "token")
        log.info("%s: signed in as %s", self._name, bot)
        self._reader = SlackReader(self._name, self._api, bot)
        self._gaps = Gaps(self._name, inlet, self._reader, History(self._name, self._api))
        self._signed_in.set()

    async def _insist(
        self, method: str, wanted: str, setting: str, token: str | None = None
    ) -> str:
        """Repeats a call until it gives `wanted`. `setting` names the token that it depends on."""
        backoff = Backoff(f"{self._name}: {method}", LONGEST_PAUSE_SECONDS)
        while True:
            try:
                return str((await self._api.fetch(method, wanted, token=token))[wanted])
            except FetchFailed as error:
                suspect = "the network and api_url"
                if isinstance(error, Declined):
                    suspect = setting if error.reply.error else "api_url"
                await backoff.failed(f"{error}; if this lasts, check {suspect}", error.wait)

    async def _posted(
        self, inlet: Inlet, verifier: SignatureVerifier, post: Post
    ) -> list[asyncio.Future[bool]] | Reply:
        if not _is_signed(verifier, post):
            raise NotSigned("the signature is missing, wrong, or over five minutes off")
        payload = _payload(post)
        if payload.get("type") == "url_verification":
            return Reply({"challenge": payload.get("challenge")})
        if not await wait_for(self._signed_in, SIGN_IN_SECONDS):
            raise Unavailable("the bot has not signed in yet")
        return [self._gaps.hand_in(heard) for heard in self._read(inlet, payload)]

    def _read(self, inlet: Inlet, payload: Json) -> list[Heard]:
        """Returns what must be stored before the payload is acknowledged.

        Slack gives a press 3 s and never sends it again, so its acknowledgement does not wait.
        """
        heard = self._reader.read(payload)
        for press in (each for each in heard if isinstance(each, Press)):
            spawn(self._presses, self._hand_in_press(inlet, press))
        return [each for each in heard if not isinstance(each, Press)]

    async def _hand_in_press(self, inlet: Inlet, press: Press) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PROFILE_SECONDS):
                if press.sender and await inlet.allows(press.sender.id, press.chat):
                    press = await self._reader.with_profiles(press)
        inlet.hand_in(press)

    async def _connect(self, inlet: Inlet, app_token: str) -> None:
        backoff = Backoff(f"{self._name}: Socket Mode", LONGEST_PAUSE_SECONDS)
        while True:
            url = await self._insist("apps.connections.open", "url", "app_token", app_token)
            opened_at = clock.monotonic()
            try:
                async with self._api.http.websocket(url, PING_SECONDS) as socket:
                    trouble = await self._listen(inlet, socket)
            except (ClientError, OSError) as error:  # its text may quote the ticket
                trouble = type(error).__name__
            if not trouble and clock.monotonic() - opened_at > LONGEST_PAUSE_SECONDS:
                backoff.succeeded()
            else:
                await backoff.failed(trouble)

    async def _listen(self, inlet: Inlet, socket: ClientWebSocketResponse) -> str:
        """Returns when the connection ends, with the cause if it is one that needs mending."""
        acks: set[asyncio.Task[None]] = set()
        try:
            async for frame in socket:
                match _parsed(frame):
                    case {"type": "hello"}:
                        log.info("%s: connected by Socket Mode", self._name)
                        self._gaps.began_to_hear()
                    case {"type": "disconnect", "reason": "link_disabled"}:
                        return "it was turned off for the app"
                    case {"type": "disconnect"}:
                        break
                    case {"envelope_id": str(envelope), "payload": dict(payload)}:
                        stored = [self._gaps.hand_in(each) for each in self._read(inlet, payload)]
                        spawn(acks, _acknowledge(socket, envelope, stored))
            return ""
        finally:
            self._gaps.ceased_to_hear()
            await cancel(*acks)


async def _acknowledge(
    socket: ClientWebSocketResponse, envelope: str, stored: list[asyncio.Future[bool]]
) -> None:
    """Slack sends an event again unless it is acknowledged, and a repeat is harmless."""
    if all(await asyncio.gather(*stored)):
        with suppress(ClientError, OSError):
            await socket.send_json({"envelope_id": envelope})


def _payload(post: Post) -> Json:
    """An event is posted as JSON, and a press as a form with JSON in one field."""
    if post.body.startswith(b"payload="):
        form = parse_qs(post.body.decode(errors="replace"), keep_blank_values=True)
        post = replace(post, body=form["payload"][0].encode())
    return post.fields()


def _parsed(frame: WSMessage) -> object:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(frame.data) if frame.type is WSMsgType.TEXT else None
    return None


def _is_signed(verifier: SignatureVerifier, post: Post) -> bool:
    try:
        return verifier.is_valid_request(post.body, post.headers)
    except (ValueError, TypeError, OverflowError):  # the SDK trips over some malformed headers
        return False
