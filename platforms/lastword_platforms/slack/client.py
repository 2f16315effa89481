"""Slack's Web API through slack-sdk, as both ingress and delivery need it: with no retry."""

import re
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from lastword_platforms.slack.settings import SlackSettings
from lastword_shared.seam.proxy import proxy_for

Json = dict[str, Any]

CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]{2,32}")
TIMESTAMP = re.compile(r"[0-9]{1,12}\.[0-9]{6}")
"""A message's `ts`, which is its id within a channel."""

NETWORK_ERRORS = (aiohttp.ClientError, OSError)
"""Their text may quote a URL that grants access, so only their class is ever logged."""

_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=10)
_ERROR_CODE = re.compile(r"[a-z_]{1,64}")


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    fields: Json = field(repr=False)
    """Empty if the body is not a JSON object, as with a gateway's error page."""
    retry_after: str = ""

    @property
    def ok(self) -> bool:
        return self.fields.get("ok") is True

    @property
    def error(self) -> str:
        """Slack's code for what went wrong, which is safe to log; empty if there is none."""
        code = str(self.fields.get("error", ""))
        return code if _ERROR_CODE.fullmatch(code) else ""


class WebApi:
    """One account's connections. Build it inside the event loop."""

    def __init__(self, account: SlackSettings) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
        )
        # By default the SDK repeats a post whose connection drops, and so shows it twice.
        self.client = AsyncWebClient(
            account.token.get_secret_value(),
            account.api_url,
            session=self.session,
            retry_handlers=[],
        )
        self.client.proxy = proxy_for(account.api_url)  # the SDK's own choice ignores NO_PROXY

    async def close(self) -> None:
        await self.session.close()


async def reply_to(call: Awaitable[AsyncSlackResponse]) -> Reply:
    """What the server answered to a call of the client. Raises only `NETWORK_ERRORS`."""
    try:
        response = await call
    except SlackApiError as error:
        response = error.response
    except (AttributeError, UnicodeError):  # how the SDK meets a body that is no JSON object
        return Reply(200, {})
    retry_after = response.headers.get("Retry-After", "")
    if isinstance(response, aiohttp.ClientResponse):  # and one that is malformed JSON
        return Reply(response.status, {}, retry_after)
    fields = response.data if isinstance(response.data, dict) else {}
    return Reply(response.status_code, fields, retry_after)
