"""The connection to a homeserver, and the look-ups that both directions need."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import quote

from lastword_platforms.matrix.events import Event, read
from lastword_platforms.matrix.settings import MatrixSettings
from lastword_shared.seam.backoff import Backoff
from lastword_shared.seam.http import Http, Response, seconds
from lastword_shared.seam.inbound import FetchFailed, Unreadable

T = TypeVar("T")

WHOAMI = "/client/v3/account/whoami"

_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)


def room_path(room: str, *parts: str, version: str = "v3") -> str:
    return f"/client/{version}/rooms/" + "/".join(quote(part, safe="") for part in (room, *parts))


def error_code(response: Response) -> str:
    """Empty if the response is not a homeserver's error. Its words may quote a message."""
    code = read(response.fields(), str, "errcode")
    return code if re.fullmatch(r"[\w.]{1,64}", code, re.ASCII) else ""


def describe(response: Response) -> str:
    return f"HTTP {response.status} {error_code(response)}".strip()


def wait_of(response: Response) -> float:
    """The wait of a 429. The body has it to the millisecond, and older servers send no header."""
    return seconds(read(response.fields(), int, "retry_after_ms") / 1000, response.retry_after(5))


class CallFailed(FetchFailed):
    def __init__(self, response: Response) -> None:
        advice = "; check the account's token" if response.status == 401 else ""
        super().__init__(describe(response) + advice, response.status)
        self.wait = wait_of(response) if response.status == 429 else 0
        # A proxy's error page says nothing about the room or the event.
        self.is_final = response.status in (400, 403, 404) and bool(error_code(response))


async def patiently(subject: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call until it works. `subject` names it in the log."""
    backoff = Backoff(subject, longest=15)
    while True:
        try:
            result = await attempt()
        except FetchFailed as failure:
            await backoff.failed(
                str(failure), failure.wait if isinstance(failure, CallFailed) else 0
            )
        else:
            backoff.succeeded()
            return result


class Homeserver:
    def __init__(self, account: MatrixSettings) -> None:
        self._url = f"{account.homeserver}/_matrix"
        self.http = Http(self._url, {"Authorization": f"Bearer {account.token.get_secret_value()}"})
        self._user_id = ""

    async def call(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        """Gives the JSON of a success, and raises `FetchFailed` for anything else."""
        response = await self.http.request(method, path, **request)
        if not isinstance(response, Response):
            raise FetchFailed(response.reason)
        if response.status != 200:
            raise CallFailed(response)
        if not isinstance(fields := response.json(), dict):
            raise FetchFailed("the response is not JSON; check the account's homeserver")
        return fields

    async def look_up(self, path: str, **params: str | int) -> dict[str, Any]:
        """Like `call`, but what does not exist, or is hidden from the bot, is empty."""
        try:
            return await self.call("GET", path, params=params)
        except CallFailed as failure:
            if failure.is_final:
                return {}
            raise

    async def user_id(self) -> str:
        self._user_id = self._user_id or read(await self.call("GET", WHOAMI), str, "user_id")
        return self._user_id

    async def event(self, room: str, event_id: str) -> Event:
        return Event(await self.look_up(room_path(room, "event", event_id)))

    async def members(self, room: str, max_bytes: int) -> dict[str, str]:
        """The name of each member, by user id. It raises `TooLarge` or `FetchFailed`."""
        response = await self.http.download(
            self._url + room_path(room, "joined_members"), max_bytes
        )
        joined = read(response.fields(), dict, "joined")
        return {user: read(profile, str, "display_name") for user, profile in joined.items()}

    async def download(self, mxc_url: str, max_bytes: int) -> bytes:
        """Every file comes through the bot's own homeserver, wherever it was uploaded."""
        if not (found := _MEDIA.fullmatch(mxc_url)):
            raise Unreadable("I can read only files that were uploaded to Matrix, unencrypted.")
        url = f"{self._url}/client/v1/media/download/{quote(found[1], safe='')}/{found[2]}"
        return (await self.http.download(url, max_bytes)).body


async def identify(account: MatrixSettings) -> str:
    server = Homeserver(account)
    try:
        return await server.user_id()
    finally:
        await server.http.close()
