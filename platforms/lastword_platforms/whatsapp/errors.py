"""What Meta's error codes mean, in a response and in a later status.

Meta's own words for an error are never passed on, since they may quote the message.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lastword_shared.codec import dig
from lastword_shared.platform.adapter import (
    BadContent,
    BadCredentials,
    Failed,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
)
from lastword_shared.platform.http import Response, by_status

OUTSIDE_THE_WINDOW = 131047
THROTTLED_SECONDS = 30
_NO_SUCH_OBJECT = 100, 33
"""A code with its subcode."""


@dataclass(frozen=True, slots=True)
class WindowClosed:
    """WhatsApp takes only a template for this person. The adapter makes an outcome of that."""


class _Meaning(NamedTuple):
    words: str
    verdict: type[BadContent | BadCredentials | Failed | Permanent | Unknown] | Throttled


_TABLE: dict[Iterable[int], _Meaning] = {
    (0, 102, 190): _Meaning("the token is wrong or has expired", BadCredentials),
    (3, 10, 131005, *range(200, 300)): _Meaning(
        "the token lacks the permission whatsapp_business_messaging for this number", BadCredentials
    ),
    (368, 131031): _Meaning("Meta has restricted or locked the business account", BadCredentials),
    (131042, 131044): _Meaning("the business account's payment method fails", BadCredentials),
    (131037, 131045, 133010): _Meaning(
        "the bot's number is not registered, or its display name is not approved", BadCredentials
    ),
    (4, 17, 613, 80007): _Meaning("too many calls", Throttled(THROTTLED_SECONDS, True)),
    (130429,): _Meaning("too many messages from this number", Throttled(2, True)),
    (131056,): _Meaning("too many messages to this person", Throttled(6)),
    (131048, 131064): _Meaning("Meta has lowered this number's limit", Throttled(600)),
    (1,): _Meaning("an unknown error", Unknown),
    (2, 131000, 131016, 133004): _Meaning("a passing error at Meta", Failed),
    (131057, 2494100): _Meaning("the business account is under maintenance", Failed),
    (100, 131008, 131009, 131051, 135000): _Meaning(
        "the message or its recipient is not valid", BadContent
    ),
    (131052, 131053): _Meaning("the file's type or size was refused", BadContent),
    (131026,): _Meaning(
        "the person is not on WhatsApp, has not accepted its terms or has too old an app", Permanent
    ),
    (131021,): _Meaning("that is the bot's own number", Permanent),
    (131030,): _Meaning("a test number may write only to the numbers on its list", Permanent),
    (130497,): _Meaning("the business account may not write to that country", Permanent),
    (130472, 131049, 131050, 131063): _Meaning(
        "a marketing message was withheld; use a template of the category Utility", Permanent
    ),
    (131062,): _Meaning("this kind of message needs the person's phone number", Permanent),
    (OUTSIDE_THE_WINDOW,): _Meaning("the person has not written within 24 hours", Permanent),
    (132000, 132008, 132012, 132018): _Meaning(
        "the template must have one text parameter, in its body; check template_parameter",
        Permanent,
    ),
    (132001,): _Meaning("no template of that name is approved in template_language", Permanent),
    (132005,): _Meaning("the template's own text is too long to leave room", Permanent),
    (132007, 132015, 132016): _Meaning("Meta has refused or paused the template", Permanent),
}
_MEANINGS = {code: meaning for codes, meaning in _TABLE.items() for code in codes}


def code_of(error: object) -> int | None:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if code.isdecimal() and len(code) < 10 else None


def reason_for(code: int | None) -> str:
    if code is None:
        return "WhatsApp gave no error code"
    words = _MEANINGS[code].words if code in _MEANINGS else "see Meta's list of error codes"
    return f"WhatsApp error {code}: {words}"


def classify(response: Response) -> Outcome:
    """The outcome of a call that was refused."""
    error = dig(response.json(), dict, "error")
    code = code_of(error)
    if (code, error.get("error_subcode")) == _NO_SUCH_OBJECT:
        return BadCredentials("the token reaches no number with this phone_number_id")
    if code in _MEANINGS:
        if isinstance(verdict := _MEANINGS[code].verdict, Throttled):
            return Throttled(response.retry_after(verdict.seconds), verdict.whole_account)
        return verdict(reason_for(code))
    if code is not None and response.status == 400:
        return (Failed if error.get("is_transient") else BadContent)(reason_for(code))
    return by_status(response, check="token", wait=THROTTLED_SECONDS)


def failed_with(code: int) -> Outcome | WindowClosed:
    """The outcome of a send whose status has told of its failure before its response came."""
    if code == OUTSIDE_THE_WINDOW:
        return WindowClosed()
    if (wait := resend_delay(code)) is None:
        return Permanent(reason_for(code))
    return Throttled(wait) if wait else Failed(reason_for(code))


def resend_delay(code: int | None) -> float | None:
    """The wait before a message that failed late is sent again, or None if it would fail again."""
    verdict = _MEANINGS[code].verdict if code in _MEANINGS else None
    if isinstance(verdict, Throttled):
        return verdict.seconds
    return 0 if verdict in (Failed, Unknown) else None
