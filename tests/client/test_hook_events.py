"""The client's `verify_event`, on requests that the `standardwebhooks` package has signed."""

import json
from datetime import UTC, datetime, timedelta
from email.message import Message

import pytest
from standardwebhooks import Webhook

from lastword_client import BadSignature, HookEvent, hooks, verify_event
from lastword_shared.settings.hooks import EVENTS
from tests.support.hooks import SECRET

OTHER = "whsec_" + "A" * 32
HEAD = {"id": "evt_1", "type": "message.received", "at": "2026-03-31T14:00:00.250Z", "chat": None}


def signed(event=HEAD, age=0):
    body, at = json.dumps(event, ensure_ascii=False), datetime.now(UTC) - timedelta(seconds=age)
    return body.encode(), {
        "Webhook-Id": "evt_1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": "v1a,other " + Webhook(SECRET).sign("evt_1", at, body),
    }


def as_message(headers):
    message = Message()
    for name, value in headers.items():
        message[name] = value
    return message


@pytest.mark.parametrize(
    "given",
    [
        dict,
        as_message,
        lambda headers: [(n.lower().encode(), v.encode()) for n, v in headers.items()],
        lambda headers: {f"HTTP_{n.upper().replace('-', '_')}": v for n, v in headers.items()},
    ],
    ids=["a mapping", "http.server", "ASGI", "WSGI"],
)
def test_headers_are_taken_as_a_framework_gives_them(given):
    body, headers = signed(HEAD | {"text": "Grüße"})
    for each in (body, body.decode()):
        event = verify_event(each, given(headers), [OTHER, f" {SECRET}\n"])
        assert (event.text, event.chat, event.at.microsecond) == ("Grüße", "", 250_000)


def test_each_type_has_its_class_and_what_is_newer_passes():
    for kind in EVENTS:
        event = verify_event(*signed(HEAD | {"type": kind}), SECRET)
        assert type(event).__name__ == kind.title().replace(".", "")
    newer = verify_event(*signed(HEAD | {"type": "chat.rated", "files": 3}), SECRET)
    assert (type(newer), newer.fields["files"]) == (HookEvent, 3)
    quote = {"kind": "reply", "author": {"id": "7", "age": 30}, "text": "Hi"}
    message = verify_event(*signed(HEAD | {"mood": "calm", "quotes": [quote]}), SECRET)
    assert message.quotes == (hooks.Quote("reply", hooks.Person("7"), "Hi"),)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"Webhook-Id": "evt_2"}, "signature is wrong"),
        ({"Webhook-Signature": "v1,é"}, "signature is wrong"),
        ({"Webhook-Signature": ""}, "signature is wrong"),
        ({"Webhook-Timestamp": "nan"}, "not within 300 s"),
    ],
)
def test_a_changed_header_is_refused(changed, cause):
    body, headers = signed()
    with pytest.raises(BadSignature, match=cause):
        verify_event(body, headers | changed, SECRET)


def test_what_was_not_just_signed_with_this_secret_is_refused():
    body, headers = signed()
    for arguments, cause in [
        ((body + b" ", headers, SECRET), "signature is wrong"),
        ((body, headers, OTHER), "signature is wrong"),
        ((body, headers, []), "signature is wrong"),
        ((body, {}, SECRET), "no header webhook-id"),
        ((*signed(age=400), SECRET), "not within"),
        ((*signed(age=-400), SECRET), "not within"),
        ((*signed(["no", "event"]), SECRET), "no event"),
    ]:
        with pytest.raises(BadSignature, match=cause):
            verify_event(*arguments)
    assert verify_event(*signed(age=400), SECRET, tolerance=500).id == "evt_1"


def test_a_mistake_of_the_receivers_own_is_named():
    body, headers = signed()
    with pytest.raises(ValueError, match="at least 24 bytes"):
        verify_event(body, headers, "")
    with pytest.raises(TypeError, match="parsed JSON"):
        verify_event(HEAD, headers, SECRET)
