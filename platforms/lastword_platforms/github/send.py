"""Comments on GitHub's issues and pull requests."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any

from lastword_shared import clock
from lastword_shared.model.address import Address, Person
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    BadContent,
    BadCredentials,
    Budget,
    Capabilities,
    Done,
    Failed,
    Gone,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.platform.http import Http, Response, by_status, seconds
from lastword_shared.platform.mentions import markdown_name
from lastword_shared.text.body import Body, Layout
from . import OWNER_PATTERN, REPOSITORY_PATTERN, GitHubSettings
from .format import defused, defused_length

PER_PAGE = 100
MAX_PAGES = 25
"""GitHub closes an issue to comments when it has 2,500."""
CLOCK_SKEW_SECONDS = 300
THROTTLED_SECONDS = 60

_ISSUE = re.compile(rf"({OWNER_PATTERN})/({REPOSITORY_PATTERN})#([1-9][0-9]{{0,9}})")
_LOGIN = re.compile(r"@?([A-Za-z0-9][A-Za-z0-9_-]{0,38})")
_SLOW_DOWN = re.compile(r"rate limit|abuse|too quickly", re.IGNORECASE)
# 65,536 characters, less room for the marker.
_CAPABILITIES = Capabilities(
    (Layout("markdown", 65_400, defused_length),), mentions=True, dedupe="lookup"
)
# A second between writes also keeps to 80 a minute; 50 at once and 450 more keep to 500 an hour.
_WRITES = (Budget("writes", 1), Budget("hourly", 450 / 3600, 50))
_READS = (Budget("reads", 1, 5),)


class GitHubAdapter(Adapter):
    def __init__(self, account: GitHubSettings) -> None:
        self._repositories = account.repositories
        self._login = account.login
        headers = {
            "Authorization": f"Bearer {account.token.get_secret_value()}",
            "Accept": "application/vnd.github+json",
        }
        self._http = Http(account.api_url, headers, guard=account.guard)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        if not isinstance(self._comments_path(chat), str):
            return ()  # it makes no call, so a wrong name cannot use up the hour's comments
        return _WRITES if call == "send" else _READS

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        if not isinstance(path := self._comments_path(chat), str):
            return path
        # Parsing a full page would hold up every other chat.
        page = await asyncio.to_thread(defused, body.text)
        mentions = ", ".join(map(_mention, body.mentions))
        text = "\n\n".join(filter(None, [_marker(origin), mentions, page]))
        response = await self._http.request("POST", path, json={"body": text})
        match _content(response):
            case {"id": int(number), "user": {"login": str(login)}}:
                self._login = login
                return Done(str(number))
        return _failure(response)

    async def find(self, chat: Address, origin: Origin) -> Outcome:
        if not isinstance(path := self._comments_path(chat), str):
            return path
        if not self._login and not isinstance(outcome := await self.check(), Done | Unsupported):
            return outcome
        start = time.gmtime(max(0, origin.since - CLOCK_SKEW_SECONDS))
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", start)
        for page in range(1, MAX_PAGES + 2):
            params: dict[str, str | int] = {"since": since, "per_page": PER_PAGE, "page": page}
            response = await self._http.request("GET", path, params=params)
            if not isinstance(comments := _content(response), list):
                return _failure(response)
            for comment in comments:
                if self._is_ours(comment, origin):
                    return Done(str(comment["id"]))
            if len(comments) < PER_PAGE:
                return Gone()
        return Unsupported("the issue has too many new comments to look through")

    async def check(self) -> Outcome:
        # An app's token may not ask who it is, and any token may ask for its limits.
        response = await self._http.request("GET", "/rate_limit" if self._login else "/user")
        match _content(response):
            case {"login": str(login)}:
                self._login = login
                return Done()
            case {"resources": _}:
                return Done()
        if isinstance(response, Response) and _has_no_limits(response):
            return Done()
        if isinstance(outcome := _failure(response), Permanent):
            return Unsupported("GitHub does not say whose token this is; set the account's login")
        return outcome

    async def close(self) -> None:
        await self._http.close()

    def _comments_path(self, chat: Address) -> str | Permanent:
        if not (issue := _ISSUE.fullmatch(chat.chat.lower())):
            return Permanent(f"a GitHub chat names an issue, as in {chat.account}:acme/shop#12")
        owner, name, number = issue.groups()
        if not {f"{owner}/{name}", f"{owner}/*"} & set(self._repositories):
            return Permanent(f"add {owner}/{name} to the repositories of account {chat.account}")
        return f"/repos/{owner}/{name}/issues/{number}/comments"

    def _is_ours(self, comment: object, origin: Origin) -> bool:
        """Anyone can write the marker, so the author must match too. An app cannot ask for its
        login, and until it has learnt that from a comment, any app passes for it."""
        match comment:
            case {"id": int(), "body": str(text), "user": {"login": str(author)}} if self._login:
                return text.startswith(_marker(origin)) and author.lower() == self._login.lower()
            case {"id": int(), "body": str(text), "user": {"type": "Bot"}}:
                return text.startswith(_marker(origin))
        return False


def _marker(origin: Origin) -> str:
    return f"<!-- lastword:{origin.key} -->"


def _mention(person: Person) -> str:
    login = _LOGIN.fullmatch(person.id)
    return f"@{login[1]}" if login else markdown_name(person)


def _content(response: Response | Failed | Unknown) -> Any:
    return response.json() if isinstance(response, Response) and response.status < 300 else None


def _failure(response: Response | Failed | Unknown) -> Outcome:
    if not isinstance(response, Response):
        return response
    status, message = response.status, response.fields().get("message")
    if status in (403, 422, 429) and (wait := _wait(response)):
        return Throttled(wait, whole_account=True)
    if not isinstance(message, str):  # a proxy's verdict says nothing about the issue
        return by_status(response, check="token and api_url", wait=THROTTLED_SECONDS)
    reason = f"HTTP {status}: {message[:200]}"
    if status == 403 and "login attempts" in message:  # a lockout, after too many 401s
        return BadCredentials(f"{reason}; check the account's token")
    if status in (301, 307):
        return Permanent(f"{reason}; the repository or the issue has moved, so use its new name")
    if status in (403, 404, 410, 451):
        return Permanent(f"{reason}; check that the issue exists, and the token may comment on it")
    if status == 422:
        return BadContent(reason)
    return by_status(response, check="token", wait=THROTTLED_SECONDS)


def _has_no_limits(response: Response) -> bool:
    """Enterprise Server has its limits off by default. It checks the token before it says so."""
    message = str(response.fields().get("message"))
    return response.status == 404 and message.startswith("Rate limiting is not enabled")


def _wait(response: Response) -> float | None:
    """GitHub's three signs of throttling, in the order in which it asks clients to heed them."""
    headers = response.headers
    if "Retry-After" in headers:
        return response.retry_after(THROTTLED_SECONDS)
    if headers.get("X-RateLimit-Remaining") == "0":
        reset = headers.get("X-RateLimit-Reset", "")
        return seconds(int(reset) - clock.now() if reset.isdecimal() else None, THROTTLED_SECONDS)
    return THROTTLED_SECONDS if _SLOW_DOWN.search(str(response.json())) else None
