"""A signal-cli-rest-api server, as both directions need it."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from lastword_shared.platform.http import Http, Response
from lastword_shared.platform.inbound import FetchFailed
from . import SignalSettings

SLOW_SECONDS = 120
"""Outside json-rpc mode, each call waits for one lock and then starts a JVM. The call goes on after
a hang-up, so giving up early would repeat a send, or lose what a poll has taken."""


class SignalServer:
    def __init__(self, account: SignalSettings) -> None:
        self.http = Http(account.api_url, guard=account.guard)
        self._url = account.api_url

    async def get(self, path: str, params: Mapping[str, str] | None = None) -> Any:
        response = await self.http.request("GET", path, params=params, silence=SLOW_SECONDS)
        if not isinstance(response, Response):
            raise FetchFailed(f"{response.reason}; check that the server at api_url is running")
        if response.status >= 300 or (content := response.json()) is None:
            raise FetchFailed(f"HTTP {response.status}; check the account's number and api_url")
        return content

    async def is_json_rpc(self) -> bool:
        """Asking is quick in every mode, and the answer can change when the server restarts."""
        about = await self.get("/v1/about")
        return isinstance(about, dict) and str(about.get("mode")).startswith("json-rpc")

    async def download(self, attachment: str, max_bytes: int) -> bytes:
        return (await self.http.download(self._url + _path_of(attachment), max_bytes)).body

    async def discard(self, attachment: str) -> None:
        await self.http.request("DELETE", _path_of(attachment))


def _path_of(attachment: str) -> str:
    return f"/v1/attachments/{quote(attachment, safe='')}"
