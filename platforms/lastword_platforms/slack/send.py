"""The Web API's calls, and the pace that Slack allows them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lastword_platforms.slack.client import CHANNEL_ID, TIMESTAMP, Json, WebApi
from lastword_platforms.slack.format import LAYOUTS, content
from lastword_platforms.slack.marks import marked, metadata
from lastword_platforms.slack.outcomes import attempt
from lastword_platforms.slack.settings import SlackSettings
from lastword_platforms.slack.upload import upload
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.seam.adapter import (
    Adapter,
    Call,
    Capabilities,
    Done,
    Gone,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.seam.budget import Budget
from lastword_shared.text.body import Body

SEARCH_PAGES = 10
SEARCH_PAGE_SIZE = 200
CLOCK_SKEW_SECONDS = 300

_CAPABILITIES = Capabilities(LAYOUTS, edits=True, files=True, dedupe="lookup", edit_interval=1.5)
_POSTS = Budget("post", 4, burst=20)
# Each of the other methods gets 50 calls a minute in the whole workspace: a burst and 42 more.
_TIER_3 = partial(Budget, per_second=42 / 60, burst=8)
_EDITS = _TIER_3("edit", reserve=4)


class SlackAdapter(Adapter):
    def __init__(self, account: SlackSettings) -> None:
        self._api = WebApi(account)
        self._client = self._api.client
        self._own_ids: set[str] = set()
        """The bot's own ids, once a response has named them."""

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: Call) -> Sequence[Budget]:
        if call == "send":
            return Budget(f"chat:{chat.chat}", 1, burst=2), _POSTS
        return (_EDITS if call == "edit" else _TIER_3(call),)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        if mistake := _misnamed(chat):
            return mistake
        post = self._client.chat_postMessage(
            channel=chat.chat, thread_ts=chat.thread, metadata=metadata(origin.key), **content(body)
        )
        posted = await attempt("send", post, chat)
        if not isinstance(posted, dict):
            return posted
        self._own_ids |= _ids(posted.get("message"))
        ts = posted.get("ts")
        return Done(ts) if isinstance(ts, str) else Unknown("the response has no message id")

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        return _misnamed(chat) or await upload(self._api, chat, file, origin.key)

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        update = self._client.chat_update(channel=chat.chat, ts=message_id, **content(body))
        return _outcome(await attempt("edit", update, chat))

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        if TIMESTAMP.fullmatch(message_id):
            deletion = self._client.chat_delete(channel=chat.chat, ts=message_id)
        else:
            deletion = self._client.files_delete(file=message_id)
        return _outcome(await attempt("delete", deletion))

    async def find(self, chat: Address, origin: Origin) -> Outcome:
        cursor = None
        for _ in range(SEARCH_PAGES):
            page = await self._read(chat, origin, cursor)
            if isinstance(page, Gone) and chat.thread:
                # A reply to a thread that no longer exists may land in the channel.
                return await self.find(replace(chat, thread=None), origin)
            if isinstance(page, Throttled) and cursor:
                break  # the next look-up would start over, and might never get further
            if not isinstance(page, dict):
                return page
            if not isinstance(messages := page.get("messages"), list):
                return Unknown("the response has no messages")
            for message_id, message in marked(messages, origin.key):
                # Any app in the channel can read a key, and post it again.
                if not self._own_ids and not isinstance(checked := await self.check(), Done):
                    return checked
                if self._own_ids & _ids(message):
                    return Done(message_id)
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return Gone()
        return Unsupported("the chat has too many new messages to look through")

    async def check(self) -> Outcome:
        identity = await attempt("check", self._client.auth_test())
        self._own_ids |= _ids(identity, user="user_id")
        return _outcome(identity)

    async def close(self) -> None:
        await self._api.close()

    async def _read(self, chat: Address, origin: Origin, cursor: str | None) -> Json | Outcome:
        query: Json = {
            "channel": chat.chat,
            "oldest": f"{max(origin.since - CLOCK_SKEW_SECONDS, 0):.6f}",
            "include_all_metadata": True,
            "limit": SEARCH_PAGE_SIZE,
            "cursor": cursor,
        }
        if chat.thread:
            return await attempt(
                "find", self._client.conversations_replies(ts=chat.thread, **query)
            )
        return await attempt("find", self._client.conversations_history(**query))


def _misnamed(chat: Address) -> Permanent | None:
    """Slack would post to a #name or to a person's id, but not edit or look up there."""
    if not CHANNEL_ID.fullmatch(chat.chat):
        return Permanent("a Slack chat is the id of a channel or a DM, such as C012AB3CD")
    if chat.thread and not TIMESTAMP.fullmatch(chat.thread):
        return Permanent("a Slack thread is the ts of its first message, such as 1700000000.123456")
    return None


def _ids(author: object, user: str = "user") -> set[str]:
    """A message names its author as a bot, as a user, or as both."""
    fields = author if isinstance(author, dict) else {}
    return {str(fields[name]) for name in ("bot_id", user) if fields.get(name)}


def _outcome(result: Json | Outcome) -> Outcome:
    return Done() if isinstance(result, dict) else result
