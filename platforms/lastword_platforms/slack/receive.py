"""One app's way in: Socket Mode with an `app_token`, and the Events API with a `signing_secret`."""

import asyncio
import logging
from functools import partial

import orjson
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from lastword_platforms.slack.api import insist
from lastword_platforms.slack.client import WebApi
from lastword_platforms.slack.files import Downloader
from lastword_platforms.slack.reader import Reader
from lastword_platforms.slack.settings import SlackSettings
from lastword_platforms.slack.socket_mode import SocketMode
from lastword_producer.ingress.reception import Reception
from lastword_producer.ingress.source import Source, one_replica
from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import wait_for
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

log = logging.getLogger(__name__)

SIGN_IN_SECONDS = 2
"""How long a posted event waits for the bot to sign in. Slack waits 3 s for the answer."""


class SlackSource(Source):
    def __init__(self, name: str, account: SlackSettings, store: Store, settings: Settings) -> None:
        self._name, self._account, self._store = name, account, store
        self._api = WebApi(account)
        self._reception = Reception(
            store, settings, account.allowed_users, by_webhook=bool(account.signing_secret)
        )
        self._downloader = Downloader(name, account, self._api.session, settings.limits)
        self._reader: Reader
        self._signed_in = asyncio.Event()

    def routes(self) -> list[web.RouteDef]:
        if not (secret := self._account.signing_secret):
            return []
        verifier = SignatureVerifier(secret.get_secret_value())
        return [web.post(f"/webhooks/{self._name}", partial(self._posted, verifier))]

    async def run(self) -> None:
        name, app_token = self._name, self._account.app_token
        try:
            if app_token or self._account.signing_secret:
                await self._sign_in()
            else:
                log.info("%s: with no app_token or signing_secret, it takes no questions", name)
            if app_token:
                store = partial(self._reader.store, run=patiently)
                socket = SocketMode(name, self._api, app_token.get_secret_value(), store)
                # Slack deals events out among connections, so a second one would upset their order.
                await one_replica(self._store, name, socket.run)
            else:
                await asyncio.Future()
        finally:
            await self._api.close()

    async def _sign_in(self) -> None:
        bot = await insist(self._name, self._api.client.auth_test, "user_id", "token")
        log.info("%s: signed in as %s", self._name, bot)
        self._reader = Reader(self._name, bot, self._reception, self._downloader)
        self._signed_in.set()

    async def _posted(self, verifier: SignatureVerifier, request: web.Request) -> web.Response:
        """Slack posts an event again, up to three times, until the answer is a 2xx."""
        body = await request.read()
        if not _is_signed(verifier, body, request):
            return web.Response(
                status=401, text="the signature is missing, wrong, or over five minutes off\n"
            )
        try:
            payload = orjson.loads(body)
        except orjson.JSONDecodeError:
            payload = None
        if not isinstance(payload, dict):
            return web.Response(status=400, text="the body is not a JSON object\n")
        if payload.get("type") == "url_verification":
            return web.json_response({"challenge": payload.get("challenge")})
        if not await wait_for(self._signed_in, SIGN_IN_SECONDS):
            return web.Response(status=503, text="the bot has not signed in yet\n")
        try:
            await self._reader.store(payload, run=lambda step: step())
        except Unavailable:
            return web.Response(status=503, text="Redis is unavailable\n")
        return web.Response()


def _is_signed(verifier: SignatureVerifier, body: bytes, request: web.Request) -> bool:
    try:
        return verifier.is_valid_request(body, request.headers)
    except (ValueError, TypeError, OverflowError):  # the SDK trips over some malformed headers
        return False


SOURCE = SlackSource
