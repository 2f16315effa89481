"""Turns every way in which a call to Slack can go wrong into an outcome."""

from dataclasses import replace
from typing import Literal

from lastword_platforms.slack.client import Json, Reply
from lastword_shared.protocol.address import Address
from lastword_shared.seam.adapter import (
    BadContent,
    BadCredentials,
    Failed,
    Gone,
    Moved,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)

Purpose = Literal["send", "edit", "delete", "find", "upload", "status", "check"]

DEFAULT_WAIT_SECONDS = 10

_THROTTLED = {"ratelimited", "rate_limited"}
_PARTLY_DONE = {"fatal_error", "internal_error"}
_PASSING = {
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
    "org_login_required",
    "update_failed",
    "external_channel_migrating",
}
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
    purpose: Purpose, reply: Reply | Failed | Unknown, chat: Address | None = None
) -> Json | Outcome:
    """The fields of the reply if the call worked, and else its outcome."""
    if not isinstance(reply, Reply):
        return reply
    return reply.fields if reply.ok else _classify(purpose, reply, chat)


def _classify(purpose: Purpose, reply: Reply, chat: Address | None) -> Outcome:
    code, reason = reply.error, reply.reason
    if reply.status == 429 or code in _THROTTLED:
        # Posts are limited in each channel, and edits in the workspace as a whole.
        wait = reply.retry_after or DEFAULT_WAIT_SECONDS
        return Throttled(wait, whole_account=purpose == "edit")
    if code == "message_limit_exceeded":
        return Throttled(60, whole_account=True)
    if reply.status >= 500 or code in _PARTLY_DONE or (reply.status < 300 and not code):
        return Unknown(reason)
    if code in _BAD_TOKEN:
        return BadCredentials(f"{reason}; check the account's token")
    if reply.status == 413:
        return BadContent(reason)
    if reply.status != 200 or code in _PASSING:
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
