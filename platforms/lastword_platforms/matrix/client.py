"""The connection to a homeserver, and the look-ups that both directions need."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from lastword_shared.codec import dig
from lastword_shared.notices import Notice
from lastword_shared.platform.http import Http, Response, seconds
from lastword_shared.platform.inbound import FetchFailed, Flaw, Unreadable
from . import MatrixSettings

CREATE, TOMBSTONE = "m.room.create", "m.room.tombstone"
MESSAGE, ENCRYPTED, ENCRYPTION = "m.room.message", "m.room.encrypted", "m.room.encryption"
MEMBER_LIST_BYTES = 4_000_000


@dataclass(frozen=True, slots=True)
class RoomEvent:
    fields: dict[str, Any]
    encrypted: dict[str, Any] = field(default_factory=dict)
    """The fields as they came, if `fields` have been decrypted."""
    flaw: Flaw | None = None
    doubts_a_reply_to_the_bot: bool = False
    """Whether only the homeserver's word would make it one, although it was encrypted."""

    @classmethod
    def listed(cls, value: object, *path: str) -> list[Self]:
        return [cls(fields) for fields in dig(value, list, *path) if isinstance(fields, dict)]

    @property
    def id(self) -> str:
        return dig(self.fields, str, "event_id")

    @property
    def type(self) -> str:
        return dig(self.fields, str, "type")

    @property
    def sender(self) -> str:
        return dig(self.fields, str, "sender")

    @property
    def sent_at(self) -> float:
        return dig(self.fields, int, "origin_server_ts") / 1000

    @property
    def content(self) -> dict[str, Any]:
        return dig(self.fields, dict, "content")

    @property
    def latest_content(self) -> dict[str, Any]:
        """The content after its last edit, which the server bundles with an event."""
        edit = dig(self.fields, dict, "unsigned", "m.relations", "m.replace")
        return dig(edit, dict, "content", "m.new_content") or self.content

    @property
    def session_id(self) -> str:
        return dig(self.encrypted or self.fields, str, "content", "session_id")

    @property
    def is_redacted(self) -> bool:
        return bool(self.id) and not self.content

    @property
    def member(self) -> str:
        """The user whose membership this event sets, if it is such an event."""
        return dig(self.fields, str, "state_key") if self.type == "m.room.member" else ""

    @property
    def membership(self) -> str:
        return dig(self.content, str, "membership")

    @property
    def is_presence(self) -> bool:
        """Whether it makes its member a part of the room, who may not have arrived yet."""
        return bool(self.member) and self.membership in ("join", "invite")

    @property
    def previous_membership(self) -> str:
        return dig(self.fields, str, "unsigned", "prev_content", "membership")

    @property
    def thread_root(self) -> str:
        return self._related("m.thread")

    @property
    def replaces(self) -> str:
        return self._related("m.replace")

    @property
    def refers_to(self) -> str:
        return self._related("m.reference")

    @property
    def is_aside(self) -> bool:
        """Whether it is an edit, a reaction, a vote or the like, and no message of its own."""
        return dig(self.content, str, "m.relates_to", "rel_type") not in ("", "m.thread")

    @property
    def redacts(self) -> str:
        """Before room version 11 it stands beside the content, which anyone could fill."""
        if self.type != "m.room.redaction":
            return ""
        return dig(self.fields, str, "redacts") or dig(self.content, str, "redacts")

    @property
    def replacement_room(self) -> str:
        """Anyone can send a message of this type, but only an administrator can set the state."""
        is_tombstone = (self.type, self.fields.get("state_key")) == (TOMBSTONE, "")
        return dig(self.content, str, "replacement_room") if is_tombstone else ""

    @property
    def starts_encryption(self) -> bool:
        return (self.type, self.fields.get("state_key")) == (ENCRYPTION, "")

    @property
    def replies_to(self) -> str:
        """In a thread, every message poses as a reply for the sake of older clients."""
        relation = dig(self.content, dict, "m.relates_to")
        if self.thread_root and relation.get("is_falling_back"):
            return ""
        return dig(relation, str, "m.in_reply_to", "event_id")

    def _related(self, kind: str) -> str:
        relation = dig(self.content, dict, "m.relates_to")
        return dig(relation, str, "event_id") if relation.get("rel_type") == kind else ""


WHOAMI = "/client/v3/account/whoami"

_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)


def room_path(room: str, *parts: str, version: str = "v3") -> str:
    return f"/client/{version}/rooms/" + "/".join(quote(part, safe="") for part in (room, *parts))


def error_code(response: Response) -> str:
    """Empty if the response is not a homeserver's error. Its words may quote a message."""
    code = dig(response.fields(), str, "errcode")
    return code if re.fullmatch(r"[\w.]{1,64}", code, re.ASCII) else ""


def describe(response: Response) -> str:
    return f"HTTP {response.status} {error_code(response)}".strip()


def wait_of(response: Response) -> float:
    """The wait of a 429. The body has it to the millisecond, and older servers send no header."""
    return seconds(dig(response.fields(), int, "retry_after_ms") / 1000, response.retry_after(5))


class CallFailed(FetchFailed):
    def __init__(self, response: Response) -> None:
        advice = "; check the account's token" if response.status == 401 else ""
        wait = wait_of(response) if response.status == 429 else 0
        super().__init__(describe(response) + advice, response.status, wait)
        self.response = response
        # A proxy's error page says nothing about the room or the event.
        self.is_final = response.status in (400, 403, 404) and bool(error_code(response))


class Homeserver:
    def __init__(self, account: MatrixSettings) -> None:
        self._url = f"{account.homeserver}/_matrix"
        self.http = Http(
            self._url,
            {"Authorization": f"Bearer {account.token.get_secret_value()}"},
            guard=account.guard,
        )
        self._whoami: dict[str, Any] = {}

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
        self._whoami = self._whoami or await self.call("GET", WHOAMI)
        return dig(self._whoami, str, "user_id")

    async def device_id(self) -> str:
        await self.user_id()
        return dig(self._whoami, str, "device_id")

    async def joined_rooms(self) -> list[str]:
        return dig(await self.call("GET", "/client/v3/joined_rooms"), list, "joined_rooms")

    async def encryption_of(self, room: str) -> dict[str, Any] | None:
        """None only if the homeserver itself says that the room has none."""
        try:
            return await self.call("GET", room_path(room, "state", ENCRYPTION))
        except CallFailed as failure:
            if (failure.status, error_code(failure.response)) == (404, "M_NOT_FOUND"):
                return None
            raise

    async def event(self, room: str, event_id: str) -> RoomEvent:
        return RoomEvent(await self.look_up(room_path(room, "event", event_id)))

    async def state(self, room: str, *type_and_key: str) -> dict[str, Any]:
        return await self.look_up(room_path(room, "state", *type_and_key))

    async def members(self, room: str) -> list[RoomEvent]:
        """Those who have joined or are invited. It raises `TooLarge` or `FetchFailed`."""
        url = self._url + room_path(room, "members") + "?not_membership=leave"
        listed = (await self.http.download(url, MEMBER_LIST_BYTES)).fields()
        if "chunk" not in listed:
            raise FetchFailed("the response has no members; check the account's homeserver")
        return [event for event in RoomEvent.listed(listed, "chunk") if event.is_presence]

    async def download(self, mxc_url: str, max_bytes: int) -> bytes:
        """Every file comes through the bot's own homeserver, wherever it was uploaded."""
        if not (found := _MEDIA.fullmatch(mxc_url)):
            raise Unreadable(Notice("platforms.matrix_file_elsewhere"))
        url = f"{self._url}/client/v1/media/download/{quote(found[1], safe='')}/{found[2]}"
        return (await self.http.download(url, max_bytes)).body


async def identify(account: MatrixSettings) -> str:
    server = Homeserver(account)
    async with server.http:
        return await server.user_id()
