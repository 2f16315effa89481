"""What a homeserver's response means."""

from typing import Literal

from lastword_platforms.matrix.client import describe, error_code, wait_of
from lastword_platforms.matrix.events import read
from lastword_shared.protocol.address import Address
from lastword_shared.seam.adapter import (
    BadContent,
    BadCredentials,
    Done,
    Failed,
    Gone,
    Moved,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.seam.http import Response
from lastword_shared.seam.statuses import by_status

Action = Literal["send", "edit", "delete", "upload", "typing", "check"]

_RESULT_FIELDS = {
    "send": "event_id",
    "edit": "event_id",
    "delete": "event_id",
    "upload": "content_uri",
    "check": "user_id",
}
# These come with a 403, but are about the bot's user or its server, and not about the room.
_ACCOUNT_ERRORS = (
    "M_CONSENT_NOT_GIVEN",
    "M_RESOURCE_LIMIT_EXCEEDED",
    "M_USER_DEACTIVATED",
    "M_USER_SUSPENDED",
)


def classify(
    action: Action, response: Response | Failed | Unknown, chat: Address | None = None
) -> Outcome:
    """`Done` holds the id of what was made: an event, or an upload."""
    if not isinstance(response, Response):
        return response
    if response.status == 200:
        if action not in _RESULT_FIELDS:
            return Done()
        if result := read(response.fields(), str, _RESULT_FIELDS[action]):
            return Done(result)
        return Failed("the response is not a homeserver's; check the account's homeserver")
    code, reason = error_code(response), describe(response)
    if response.status == 429:
        return Throttled(wait_of(response), whole_account=action != "typing")
    if code in _ACCOUNT_ERRORS:
        return BadCredentials(f"{reason}; ask the administrator of the homeserver")
    if code == "M_UNRECOGNIZED" or (response.status == 404 and not code):
        return Failed(f"{reason}; check the account's homeserver")
    if code and chat and response.status in (400, 403, 404):
        return _refusal(action, response, chat)
    return by_status(response, check="token", wait=5)


def bar_to_plain_text(response: Response | Failed | Unknown, chat: Address) -> Outcome | None:
    """Judges the answer to a look-up of `m.room.encryption`. None if the room surely has none."""
    if not isinstance(response, Response):
        return Failed(f"could not learn whether the room is encrypted: {response.reason}")
    if response.status == 404 and error_code(response) == "M_NOT_FOUND":
        return None
    if response.status == 200 and isinstance(response.json(), dict):
        return Permanent("the room is encrypted, and lastword cannot encrypt, so it sends nothing")
    if response.status == 429:
        return Throttled(wait_of(response))
    if response.status in (401, 403) and error_code(response):
        return classify("send", response, chat)
    return Failed(f"could not learn whether the room is encrypted: {describe(response)}")


def _refusal(action: Action, response: Response, chat: Address) -> Outcome:
    reason = describe(response)
    if action not in ("send", "edit"):
        return Unsupported(reason)
    if response.status != 400:
        return Permanent(f"{reason}: the bot is not in this room, or may not write there")
    # Synapse has no code of its own for a relation to an event that cannot take one.
    if error_code(response) == "M_UNKNOWN":
        if action == "edit":
            return Gone()
        if chat.thread:
            return Moved(Address(chat.account, chat.chat), keeps_messages=True)
    return BadContent(reason)
