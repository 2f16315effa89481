"""Calls the Bot Connector with the app's access token.

Every address that gets the token starts with `service_url`, or with a `serviceUrl` that Microsoft
has signed, or is an attachment on the host of one.
"""

import re
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from urllib.parse import quote

from yarl import URL

from lastword_shared.codec import Json, dig
from lastword_shared.platform.adapter import BadCredentials, Done, Failed, Unknown
from lastword_shared.platform.http import Http, Response
from lastword_shared.platform.inbound import FetchFailed
from lastword_shared.platform.oauth import AccessTokens, NoToken
from . import TeamsSettings

_ATTACHMENT = re.compile(r"(?:/[\w-]+){0,2}/v3/attachments(?:/[\w=-]+)+")


def conversation_path(conversation: str, *rest: str) -> str:
    return "/v3/conversations/" + "/".join(quote(part, safe="") for part in (conversation, *rest))


def is_attachment(url: str, service: str) -> bool:
    """Whether `download` may fetch it. The token would also open any chat's roster there."""
    with suppress(ValueError):
        is_there = URL(url).origin() == URL(service).origin()
        return is_there and bool(_ATTACHMENT.fullmatch(URL(url).path))
    return False


def error_code(response: Response) -> str:
    """The name that the Connector gives a refusal. Its other words may quote the message."""
    reply = response.fields()
    # A blocked chat is told in JSON inside a string.
    inner = re.search(r'"subCode":\s*"(\w+)"', dig(reply, str, "message"))
    code = inner[1] if inner else dig(reply, str, "error", "code")
    return code if re.fullmatch(r"[A-Za-z]{1,64}", code) else ""


class Connector:
    def __init__(self, account: TeamsSettings) -> None:
        self._account = account
        self._origin = URL(account.service_url).origin()
        self._service = Http(str(self._origin), guard=account.guard)
        self._tokens = AccessTokens(
            f"{account.login_url}/{account.tenant_id}/oauth2/v2.0/token",
            {
                "grant_type": "client_credentials",
                "client_id": account.app_id,
                "client_secret": account.client_secret.get_secret_value(),
                "scope": f"{account.issuer}/.default",
            },
            guard=account.guard,
            check="login_url, app_id, tenant_id and client_secret, which expires",
        )

    async def sign_in(self) -> Done | NoToken:
        """Tries the credentials, by getting a new token."""
        self._tokens.discard()
        return Done() if isinstance(token := await self._tokens.get(), str) else token

    async def request(
        self, method: str, url: str, activity: Json | None = None
    ) -> Response | NoToken | Unknown:
        is_new = not self._tokens.has_token
        if not isinstance(token := await self._tokens.get(), str):
            return token
        path, headers = URL(url).raw_path, {"Authorization": f"Bearer {token}"}
        async with self._connected(URL(url).origin()) as http:
            response = await http.request(method, path, json=activity, headers=headers)
        if not (isinstance(response, Response) and response.status == 401):
            return response
        self._tokens.discard()
        if not is_new:
            return Failed("HTTP 401: the access token has lapsed, and will be renewed")
        return BadCredentials(
            f"HTTP 401 {error_code(response)}".rstrip()
            + "; check that app_id and tenant_id are those of the Azure Bot"
        )

    async def download(self, url: str, max_bytes: int) -> bytes:
        """Fetches with the token, which follows no redirect to another host."""
        if not isinstance(token := await self._tokens.get(), str):
            raise FetchFailed("the app could not sign in")
        origin, headers = str(URL(url).origin()), {"Authorization": f"Bearer {token}"}
        try:
            async with Http(origin, headers, guard=self._account.guard) as http:
                return (await http.download(url, max_bytes)).body
        except FetchFailed as failure:
            if failure.status == 401:
                self._tokens.discard()
            raise

    async def download_shared(self, url: str, max_bytes: int) -> bytes:
        """Fetches a OneDrive address, which is signed and needs no token."""
        fetched = await self._service.download(
            url, max_bytes, only_from=lambda target: target.scheme in self._account.schemes
        )
        return fetched.body

    async def close(self) -> None:
        await self._tokens.close()
        await self._service.close()

    def _connected(self, origin: URL) -> AbstractAsyncContextManager[Http]:
        """Only the host of `service_url` keeps its connections, so that their number is bounded."""
        if origin == self._origin:
            return nullcontext(self._service)
        return Http(str(origin), guard=self._account.guard)
