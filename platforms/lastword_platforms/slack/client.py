"""Slack's Web API, as both directions need it."""

import asyncio
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlencode

import orjson
from cachetools import TTLCache
from yarl import URL

from lastword_shared.codec import Json, dig
from lastword_shared.platform.adapter import Failed, Unknown
from lastword_shared.platform.http import Http, Response
from lastword_shared.platform.inbound import FetchFailed
from . import SlackSettings

log = logging.getLogger(__name__)

CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]{2,32}")
TIMESTAMP = re.compile(r"[0-9]{1,12}\.[0-9]{6}")
"""A message's `ts`, which is its id within a channel."""

LONGEST_WAIT_SECONDS = 300
"""The most that is granted when Slack asks for a pause."""

_ERROR_CODE = re.compile(r"[a-z_]{1,64}")
_DOMAINS = (".slack.com", ".slack-gov.com")

_PASSING = {"service_unavailable", "request_timeout", "update_failed"}
_PASSING |= {"team_added_to_org", "org_login_required", "external_channel_migrating"}


@dataclass(frozen=True, slots=True)
class SlackReply:
    status: int
    fields: Json = field(repr=False)
    """Empty if the body is not a JSON object, as with a gateway's error page."""
    retry_after: float

    @property
    def ok(self) -> bool:
        return self.fields.get("ok") is True

    @property
    def error(self) -> str:
        """Slack's code for what went wrong, which is safe to log; empty if there is none."""
        code = str(self.fields.get("error", ""))
        return code if _ERROR_CODE.fullmatch(code) else ""

    @property
    def reason(self) -> str:
        if self.error:
            return f"Slack says {self.error}"
        return f"HTTP {self.status}, not from Slack's API"

    @property
    def is_throttled(self) -> bool:
        return self.status == 429 or self.error in ("ratelimited", "rate_limited")

    @property
    def is_partly_done(self) -> bool:
        return self.status >= 500 or self.error in ("fatal_error", "internal_error")

    @property
    def may_pass(self) -> bool:
        return self.is_throttled or self.is_partly_done or self.error in _PASSING


class Declined(FetchFailed):
    """The server answered a call, but not with what was asked for."""

    def __init__(self, reply: SlackReply) -> None:
        super().__init__(reply.reason, reply.status, min(reply.retry_after, LONGEST_WAIT_SECONDS))
        self.reply = reply


class WebApi:
    """The calls that one token makes. Build it inside the event loop."""

    def __init__(self, account: SlackSettings) -> None:
        self._url = URL(account.api_url)
        self.http = Http(
            f"{account.api_url}/", _bearer(account.token.get_secret_value()), guard=account.guard
        )

    async def call(
        self, method: str, *, token: str | None = None, **arguments: Any
    ) -> SlackReply | Failed | Unknown:
        """An argument that is None is left out. `token` takes the place of the bot's."""
        given = {name: value for name, value in arguments.items() if value is not None}
        headers = _bearer(token) if token else {}
        # Every method takes a form, and only some take JSON, which is shorter for long text.
        if method.startswith("chat."):
            headers["Content-Type"] = "application/json; charset=utf-8"
            body = orjson.dumps(given)
        else:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            body = urlencode({name: _form_value(value) for name, value in given.items()}).encode()
        response = await self.http.request("POST", method, data=body, headers=headers)
        if not isinstance(response, Response):
            return response
        return SlackReply(response.status, response.fields(), response.retry_after(0))

    async def fetch(self, method: str, wanted: str, **arguments: Any) -> Json:
        """The fields of a reply that has `wanted` among them. Else it raises `FetchFailed`."""
        reply = await self.call(method, **arguments)
        if not isinstance(reply, SlackReply):
            raise FetchFailed(reply.reason)
        if not (reply.ok and wanted in reply.fields):
            raise Declined(reply)
        return reply.fields

    async def download(self, url: str, max_bytes: int) -> Response:
        """The request carries the bot's token, so it goes to no host but Slack's."""
        only_from = partial(is_slacks, api_url=self._url)
        return await self.http.download(url, max_bytes, only_from=only_from)


async def identify(account: SlackSettings) -> str:
    api = WebApi(account)
    async with api.http:
        bot = await api.fetch("auth.test", "user_id")
    return f"{bot.get('team_id')} {bot['user_id']}"


def next_cursor(page: Json) -> str | None:
    return dig(page, str, "response_metadata", "next_cursor") or None


def is_slacks(url: URL, api_url: URL) -> bool:
    if not url.absolute or url.user is not None or url.password is not None:
        return False
    if (url.scheme, url.raw_host, url.port) == (api_url.scheme, api_url.raw_host, api_url.port):
        return True
    return (url.scheme, url.port) == ("https", 443) and f".{url.raw_host}".endswith(_DOMAINS)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _form_value(value: object) -> str | bytes:
    return value if isinstance(value, str) else orjson.dumps(value)


MOST_NAMES, KEEP_SECONDS = 10_000, 3600  # People and channels are renamed.
LOOKUP_SECONDS = 1
"""A question waits no longer than this for its names."""
MOST_LOOKUPS = 25


@dataclass(frozen=True, slots=True)
class Profile:
    """What Slack tells of a member or a channel. It is empty if Slack will not tell."""

    name: str = ""
    language: str = ""
    is_person: bool = False


class Profiles:
    """A profile needs a scope that the app may lack, so a missing one is never an error."""

    def __init__(self, account: str, api: WebApi) -> None:
        self._account, self._api = account, api
        self._known: TTLCache[str, Profile] = TTLCache(MOST_NAMES, KEEP_SECONDS)

    async def names(self, ids: Iterable[str]) -> dict[str, str]:
        """The earlier ids are looked up first. One that has no name gets an empty one."""
        wanted = [each for each in dict.fromkeys(ids) if each]
        missing = [each for each in wanted if each not in self._known]
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                await asyncio.gather(*map(self._learn, missing[:MOST_LOOKUPS]))
        return {each: self.known(each).name for each in wanted}

    def known(self, subject: str) -> Profile:
        """The profile from an earlier look-up, or an empty one."""
        return self._known.get(subject, Profile())

    async def look_up(self, subject: str) -> Profile:
        """Raises `FetchFailed` if asking again may help."""
        if subject not in self._known:
            try:
                self._known[subject] = await self._ask(subject)
            except Declined as error:
                if error.status != 200 or error.reply.may_pass:
                    raise
                log.debug("%s: no profile of %s: %s", self._account, subject, error)
                self._known[subject] = Profile()
        return self.known(subject)

    async def _learn(self, subject: str) -> None:
        with suppress(FetchFailed):
            await self.look_up(subject)

    async def _ask(self, subject: str) -> Profile:
        if not subject.startswith(("U", "W")):
            reply = await self._api.fetch("conversations.info", "channel", channel=subject)
            return Profile(dig(reply, str, "channel", "name"))
        reply = await self._api.fetch("users.info", "user", user=subject, include_locale=True)
        user = dig(reply, dict, "user")
        return Profile(
            dig(user, str, "profile", "display_name") or dig(user, str, "real_name"),
            dig(user, str, "locale"),
            is_person=user.get("is_bot") is False,
        )
