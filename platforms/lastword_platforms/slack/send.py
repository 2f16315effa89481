"""The Web API's calls, and the pace that Slack allows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from cachetools import TTLCache

from lastword_shared.codec import Json, as_object, dig
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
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
    Moved,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.platform.http import Http, Response
from lastword_shared.settings.guard import Guard
from lastword_shared.text.body import Body
from . import SlackSettings
from .blocks import rich_text
from .client import CHANNEL_ID, TIMESTAMP, SlackReply, WebApi, next_cursor
from .format import LAYOUTS, content

Purpose = Literal["send", "edit", "delete", "find", "upload", "status", "check"]

DEFAULT_WAIT_SECONDS = 10

_BAD_TOKEN = {
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
    "team_access_not_granted",
    "accesslimited",
}
_GONE = {
    ("edit", "message_not_found"),
    ("delete", "message_not_found"),
    ("delete", "file_not_found"),
    ("delete", "file_deleted"),
    ("find", "thread_not_found"),
}
_NO_THREAD = {"thread_not_found", "invalid_thread_ts"}
_CLOSED_THREAD = {
    "cannot_reply_to_message",
    "restricted_action_thread_locked",
    "restricted_action_non_threadable_channel",
}
_NO_CHAT = {
    "channel_not_found",
    "not_in_channel",
    "is_archived",
    "is_inactive",
    "messages_tab_disabled",
    "no_permission",
    "access_denied",
    "ekm_access_denied",
}
_NO_EDITS = {"cant_update_message", "edit_window_closed"}


def judge(
    purpose: Purpose, reply: SlackReply | Failed | Unknown, chat: Address | None = None
) -> Json | Outcome:
    """The fields of the reply if the call worked, and else its outcome."""
    if not isinstance(reply, SlackReply):
        return reply
    return reply.fields if reply.ok else _classify(purpose, reply, chat)


def _classify(purpose: Purpose, reply: SlackReply, chat: Address | None) -> Outcome:
    code, reason = reply.error, reply.reason
    if reply.is_throttled:
        # Posts are limited in each channel, and edits in the workspace as a whole.
        wait = reply.retry_after or DEFAULT_WAIT_SECONDS
        return Throttled(wait, whole_account=purpose == "edit")
    if code == "message_limit_exceeded":
        return Throttled(60, whole_account=True)
    if reply.is_partly_done or (reply.status < 300 and not code):
        return Unknown(reason)
    if code in _BAD_TOKEN:
        return BadCredentials(f"{reason}; check the account's token")
    if reply.status == 413:
        return BadContent(reason)
    if reply.status != 200 or reply.may_pass:
        return Failed(reason)
    if (purpose, code) in _GONE:
        return Gone()
    if chat and chat.thread and code in _NO_THREAD | _CLOSED_THREAD:
        return Moved(replace(chat, thread=None), keeps_messages=code in _CLOSED_THREAD)
    if purpose not in ("send", "edit") or code in _NO_EDITS:
        return Unsupported(reason)
    if code == "missing_scope":
        return BadCredentials(f"{reason}; add the scope chat:write, and install the app again")
    if code in _NO_CHAT or code.startswith("restricted_action"):
        return Permanent(reason)
    return BadContent(reason)


SEARCH_PAGES = 10
SEARCH_PAGE_SIZE = 200
CLOCK_SKEW_SECONDS = 300
MOST_SEARCHES, SEARCH_SECONDS = 1000, 3600
"""So many interrupted look-ups are remembered, for so long."""

_MARK = "lastword_page"
"""Each message carries the key of its send under this name, so that a look-up can find it."""
_CAPABILITIES = Capabilities(
    LAYOUTS, edits=True, files=True, buttons=True, mentions=True, dedupe="lookup", edit_interval=1.5
)
# An agent's session keeps its status for an hour. The older kind of status lapses in two minutes.
_IN_A_THREAD = replace(_CAPABILITIES, typing_seconds=60, typing_lasts=True)
_POSTS = Budget("post", 4, burst=20)
# Each of the other methods gets 50 calls a minute in the whole workspace: a burst and 42 more.
_TIER_3 = partial(Budget, per_second=42 / 60, burst=8)
_EDITS = _TIER_3("edit", reserve=4)


@dataclass(slots=True)
class _Search:
    """How far a look-up has come."""

    oldest: float
    cursor: str | None = None
    pages: int = 0
    newest: float = 0
    """The time of the latest message that it has seen."""


class SlackAdapter(Adapter):
    def __init__(self, account: SlackSettings) -> None:
        self._api, self._app_token = WebApi(account), account.app_token
        self._guard = account.guard
        self._own_ids: set[str] = set()
        """The bot's own ids, once a response has named them."""
        self._searches: TTLCache[tuple[Address, str], _Search] = TTLCache(
            MOST_SEARCHES, SEARCH_SECONDS
        )

    def capabilities(self, chat: Address) -> Capabilities:
        return _IN_A_THREAD if chat.thread else _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        if call == "send":
            return Budget(f"chat:{chat.chat}", 1, burst=2), _POSTS
        if call == "stop_typing":  # It follows a status, which has been charged.
            return ()
        return (_EDITS if call == "edit" else _TIER_3(call),)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        if mistake := _misnamed(chat):
            return mistake
        metadata = {"event_type": _MARK, "event_payload": {"key": origin.key}}
        place: Json = {"channel": chat.chat, "thread_ts": chat.thread}
        reply = await self._api.call(
            "chat.postMessage", metadata=metadata, **place, **content(body)
        )
        if not isinstance(posted := judge("send", reply, chat), dict):
            return posted
        self._own_ids |= _ids(posted.get("message"))
        ts = posted.get("ts")
        return Done(ts) if isinstance(ts, str) else Unknown("the response has no message id")

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        """An upload takes three requests, and nobody sees the file before the last.

        Slack shares the file some time after it has answered, so `Done` names the file itself.
        """
        if mistake := _misnamed(chat):
            return mistake
        name = " ".join(file.name.split()) or "file"
        reply = await self._api.call(
            "files.getUploadURLExternal", filename=name, length=len(file.data)
        )
        if not isinstance(ticket := judge("upload", reply), dict):
            return Failed(ticket.reason) if isinstance(ticket, Unknown) else ticket
        url, file_id = ticket.get("upload_url"), ticket.get("file_id")
        if not (isinstance(url, str) and isinstance(file_id, str)):
            return Failed("the response has no address to upload to")
        if trouble := await _transfer(url, file.data, self._guard):
            return trouble
        # An upload takes no metadata, so the id of its caption's block holds the key.
        caption = rich_text(f"📎 {name}") | {"block_id": f"{_MARK}:{origin.key}"}
        reply = await self._api.call(
            "files.completeUploadExternal",
            files=[{"id": file_id, "title": name}],
            channel_id=chat.chat,
            thread_ts=chat.thread,
            blocks=[caption],
        )
        shared = judge("upload", reply, chat)
        return Done(file_id) if isinstance(shared, dict) else shared

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        update = partial(self._api.call, "chat.update", channel=chat.chat, ts=message_id)
        reply = await update(**content(body))
        if isinstance(reply, SlackReply) and reply.error == "block_mismatch":
            # Only rich text can replace rich text, which a plain page or a lone table lacks.
            reply = await update(**content(body, needs_rich_text=True))
        return _outcome(judge("edit", reply, chat))

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        if TIMESTAMP.fullmatch(message_id):
            reply = await self._api.call("chat.delete", channel=chat.chat, ts=message_id)
        else:
            reply = await self._api.call("files.delete", file=message_id)
        return _outcome(judge("delete", reply))

    async def typing(self, chat: Address) -> Outcome:
        return await self._set_status(chat, "processing", "is thinking...")

    async def stop_typing(self, chat: Address) -> Outcome:
        return await self._set_status(chat, "active", "")

    async def find(self, chat: Address, origin: Origin) -> Outcome:
        """Slack may allow only one page a minute, so a look-up goes on where it was interrupted."""
        fresh = _Search(max(origin.since - CLOCK_SKEW_SECONDS, 0))
        search = self._searches.pop((chat, origin.key), fresh)
        outcome = await self._search(chat, origin, search)
        if isinstance(outcome, Throttled | Failed | Unknown):
            self._searches[chat, origin.key] = search
        return outcome

    async def check(self) -> Outcome:
        outcome = await self._ask_ids()
        if not (self._app_token and isinstance(outcome, Done)):
            return outcome
        # The reply is only an address. Nobody connects to it, so it draws no events away.
        reply = await self._api.call(
            "apps.connections.open", token=self._app_token.get_secret_value()
        )
        opened = judge("check", reply)
        if isinstance(reply, SlackReply) and isinstance(opened, BadCredentials | Unsupported):
            return BadCredentials(f"{reply.reason}; check the account's app_token")
        return outcome if isinstance(opened, dict) else opened

    async def close(self) -> None:
        await self._api.http.close()

    async def _set_status(self, chat: Address, of_session: str, in_words: str) -> Outcome:
        """Only an app that is declared as an agent has sessions. Others have the older method."""
        if not chat.thread:
            return Unsupported("only a thread has a status")
        place: Json = {"channel_id": chat.chat, "thread_ts": chat.thread}
        reply = await self._api.call("agents.sessions.setStatus", status=of_session, **place)
        if isinstance(reply, SlackReply) and not (reply.ok or reply.may_pass):
            reply = await self._api.call("assistant.threads.setStatus", status=in_words, **place)
        return _outcome(judge("status", reply))

    async def _ask_ids(self) -> Outcome:
        identity = judge("check", await self._api.call("auth.test"))
        self._own_ids |= _ids(identity, user="user_id")
        return _outcome(identity)

    async def _search(self, chat: Address, origin: Origin, search: _Search) -> Outcome:
        # A channel is read from its newest message, so a cursor misses what has come since.
        is_behind = bool(search.cursor) and not chat.thread
        while search.pages < SEARCH_PAGES:
            page = await self._read(chat, search)
            if isinstance(page, Gone) and chat.thread:
                # A reply to a thread that no longer exists may land in the channel.
                return await self.find(replace(chat, thread=None), origin)
            if not isinstance(page, dict):
                return page
            if not isinstance(messages := page.get("messages"), list):
                return Unknown("the response has no messages")
            if found := await self._own_among(messages, origin.key):
                return found
            search.pages, search.cursor = search.pages + 1, next_cursor(page)
            search.newest = max([search.newest, *_times(messages)])
            if not search.cursor:
                if not is_behind:
                    return Gone()
                search.oldest, is_behind = max(search.oldest, search.newest), False
        return Unsupported("the chat has too many new messages to look through")

    async def _own_among(self, messages: list[Json], key: str) -> Outcome | None:
        """Any app in the channel can read a key and post it again, so the author must match too."""
        for message_id, message in _marked(messages, key):
            if not self._own_ids and not isinstance(checked := await self._ask_ids(), Done):
                return checked
            if self._own_ids & _ids(message):
                return Done(message_id)
        return None

    async def _read(self, chat: Address, search: _Search) -> Json | Outcome:
        query: Json = {
            "channel": chat.chat,
            "oldest": f"{search.oldest:.6f}",
            "include_all_metadata": True,
            "limit": SEARCH_PAGE_SIZE,
            "cursor": search.cursor,
        }
        method = "conversations.replies" if chat.thread else "conversations.history"
        return judge("find", await self._api.call(method, ts=chat.thread, **query))


async def _transfer(url: str, data: bytes, guard: Guard | None) -> Failed | Unsupported | None:
    """The address grants the upload, so the request carries no token."""
    async with Http(url, guard=guard) as http:
        response = await http.request("POST", data=data)
    if not isinstance(response, Response):
        return Failed(f"the upload broke off: {response.reason}")
    if response.status == 200:
        return None
    reason = f"the upload met HTTP {response.status}"
    may_pass = response.status >= 500 or response.status in (408, 429)
    return Failed(reason) if may_pass else Unsupported(reason)


def _marked(messages: list[Json], key: str) -> Iterator[tuple[str, Json]]:
    """Each message that carries the key, after the id that its send returned."""
    for message in messages:
        match message:
            case {"ts": str(ts), "metadata": {"event_payload": {"key": found}}} if found == key:
                yield ts, message
            case {"files": [{"id": str(file)}], "blocks": [{"block_id": found}]}:
                if found == f"{_MARK}:{key}":
                    yield file, message


def _times(messages: list[Json]) -> Iterator[float]:
    stamps = (dig(message, str, "ts") for message in messages)
    return (float(ts) for ts in stamps if TIMESTAMP.fullmatch(ts))


def _misnamed(chat: Address) -> Permanent | None:
    """Slack would post to a #name or to a person's id, but not edit or look up there."""
    if not CHANNEL_ID.fullmatch(chat.chat):
        return Permanent("a Slack chat is the id of a channel or a DM, such as C012AB3CD")
    if chat.thread and not TIMESTAMP.fullmatch(chat.thread):
        return Permanent("a Slack thread is the ts of its first message, such as 1700000000.123456")
    return None


def _ids(author: object, user: str = "user") -> set[str]:
    """A message names its author as a bot, as a user, or as both."""
    fields = as_object(author)
    return {str(fields[name]) for name in ("bot_id", user) if fields.get(name)}


def _outcome(result: Json | Outcome) -> Outcome:
    return Done() if isinstance(result, dict) else result
