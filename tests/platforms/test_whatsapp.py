"""WhatsApp's settings, its marks and its limits, and pages that take several messages."""

import os
from dataclasses import replace

import orjson
import pytest
from pydantic import ValidationError
from yarl import URL

from lastword.platform.testing.adapters import origin
from lastword.settings import load_settings
from lastword_platforms.whatsapp import WhatsAppSettings, content
from lastword_platforms.whatsapp.client import may_get_token
from lastword_platforms.whatsapp.errors import classify, resend_delay
from lastword_platforms.whatsapp.format import layout_for, marked
from lastword_platforms.whatsapp.send import WhatsAppAdapter
from lastword_platforms.whatsapp.tracking import Sends
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.notes import NoNotes
from lastword_shared.model.offers import Link
from lastword_shared.notices import ENGLISH
from lastword_shared.platform.adapter import (
    BadContent,
    BadCredentials,
    Done,
    Failed,
    Permanent,
    Throttled,
    Unknown,
)
from lastword_shared.platform.http import Response
from lastword_shared.text.body import Body, Button, utf16_length
from lastword_shared.text.pager import Pager
from tests.support.whatsapp import ANN, NUMBER_ID, TEMPLATE, Accepted, Refused, WhatsApp

LEAST = {"token": "t", "phone_number_id": "1", "app_secret": "s", "verify_token": "v"}
YES_OR_NO = Button("Yes", "a-0:0"), Button("No", "a-0:1")
WORDS = [f"word{number}" for number in range(400)]


def pages_of(markdown):
    return Pager(layout_for(4096)).pages(markdown)


def test_six_variables_of_digits_make_an_account(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    given = {name.upper(): "0123" for name in LEAST} | {"API_URL": "http://127.0.0.1:9/"}
    for name, value in (given | {"ALLOWED_USERS": "+1 555 123 4567, 4917012345678"}).items():
        monkeypatch.setitem(os.environ, f"LASTWORD_WHATSAPP__{name}", value)
    account = load_settings().whatsapp
    assert (account.identity, account.verify_token.get_secret_value()) == ("0123", "0123")
    assert account.api_url == "http://127.0.0.1:9"
    assert account.allowed_users == ("15551234567", "4917012345678")


def test_people_are_read_as_they_are_typed():
    one, two = "15551234567", "442079460958"
    for typed, people in [
        ("+1 (555) 123-4567", [one]),
        ("\u202a+1 555\u2011123\u20114567\u202c", [one]),
        ("001.555.123.4567; +44 (0)20 7946 0958", [one, two]),
        ("+1 555 123 4567 +44 20 7946 0958", [one, two]),
        (f"{one} {two} US.12", [one, two, "US.12"]),
        ([int(one), f"whatsapp:+{two}", "*"], [one, two, "*"]),
        (f'["https://wa.me/{one}"]\n', [one]),
        ("", []),
    ]:
        assert list(WhatsAppSettings(**LEAST, allowed_users=typed).allowed_users) == people


def test_a_wrong_setting_is_refused_with_the_cause():
    for wrong, cause in [
        ({"allowed_users": "0170 1234567"}, "country code"),
        ({"allowed_users": "(555) 123-4567"}, "country code"),
        ({"allowed_users": "@ann"}, "user ids"),
        ({"phone_number_id": "+15550783881"}, "not the number"),
        ({"template": "update"}, "needs template_language"),
        ({"template_language": "de"}, "must name the template"),
        (TEMPLATE | {"template": "Order update"}, "lower-case"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            WhatsAppSettings(**LEAST | wrong)


def test_a_version_of_the_api_makes_no_other_bot():
    bare = WhatsAppSettings(**LEAST, api_url="https://graph.facebook.com/")
    later = WhatsAppSettings(**LEAST, api_url="https://graph.facebook.com/v99.0")
    assert bare.api_url == WhatsAppSettings(**LEAST).api_url
    assert (bare.server, bare.identity) == (later.server, later.identity)


def test_markdown_becomes_whatsapps_marks():
    for markdown, shown in [
        ("**bold**, *slanted*, ~~gone~~ and `a_b`", "*bold*, _slanted_, ~gone~ and `a_b`"),
        ("# A **big** title\n\n- one\n- two", "*A big title*\n\n• one\n• two"),
        ("***both*** and **a *b***", "*_both_* and *a _b_*"),
        ("**two\nlines**", "*two*\n*lines*"),
        ("这是**重要**的 2*3*4", "这是重要的 2*3*4"),
        ("**[the map](https://a.example/x_y)**", "*the map (https://a.example/x_y)*"),
        ("> **Said**\n> so", "> *Said*\n> so"),
        ("```py\nx = a * b\n```", "```x = a * b```"),
        ("````\n```\n````", "```"),
    ]:
        assert [marked(page) for page in pages_of(markdown)] == [shown]


def test_a_pages_marks_count_toward_its_limit():
    words = [f"{'w' * 36}{number:04}" for number in range(99)]
    texts = [marked(page) for page in pages_of(" ".join(f"**{word}**" for word in words))]
    assert max(map(utf16_length, texts)) <= 4096
    assert " ".join(texts).split() == [f"*{word}*" for word in words]


def test_choices_are_buttons_or_rows_and_none_is_lost_or_ambiguous():
    def shown(*labels):
        buttons = tuple(Button(label, f"v{place}") for place, label in enumerate(labels))
        (message,) = content.free_form(Body("Which?", buttons=buttons), ENGLISH)
        choices = Accepted("", message).choices
        assert [choice["id"] for choice in choices] == [button.value for button in buttons]
        rows = [(choice["title"], choice.get("description")) for choice in choices]
        return message["interactive"]["type"], rows

    assert shown("a", "b", "c" * 20) == ("button", [("a", None), ("b", None), ("c" * 20, None)])
    assert shown(*"abcd") == ("list", [(label, None) for label in "abcd"])
    assert shown("😀" * 11) == ("list", [("😀" * 11, None)])
    assert shown("Same", "Same") == ("list", [("1. Same", None), ("2. Same", None)])
    card, bank = (f"Refund the whole order to my {where}" for where in ("card", "bank"))
    cut = [("1. Refund the whole…", card), ("2. Refund the whole…", bank), ("3. No", None)]
    assert shown(card, bank, "No") == ("list", cut)
    assert not content.can_show([Button("😀" * 37, "v")])


def test_one_short_link_is_a_button_and_any_other_is_text():
    def shown(*labels):
        links = tuple(Link(label, "https://a.example/1") for label in labels)
        (message,) = content.free_form(Body("Here.", links=links), ENGLISH)
        return message["type"], Accepted("", message).text

    assert shown("Track it") == ("interactive", "Here.")
    assert shown("t" * 21) == ("text", f"Here.\n\n🔗 {'t' * 21}: https://a.example/1")


def test_a_templates_parameters_keep_every_word():
    account = WhatsAppSettings(**LEAST, **TEMPLATE, template_parameter="news")
    body = Body("Title\n\n\tone      two\n" + " ".join(WORDS))
    messages = content.templates(body, account)
    lines = [Accepted("", message).text for message in messages]
    assert " ".join(lines) == "Title ↵ one two ↵ " + " ".join(WORDS)
    assert max(map(len, lines)) <= content.PARAMETER_CHARACTERS
    assert messages[0]["template"]["components"][0]["parameters"][0]["parameter_name"] == "news"


def test_a_file_shows_as_what_it_is():
    for file, upload_type, kind, is_voice in [
        (File("a.png", b"x", "image/png"), "image/png", "image", False),
        (File("a.png", bytes(5_000_001), "image/png"), "image/png", "document", False),
        (File("a.png", b"x", "application/octet-stream"), "image/png", "document", False),
        (File("a.ogg", b"OggS OpusHead", "audio/ogg; codecs=opus"), "audio/ogg", "audio", True),
        (File("a.mp3", b"x", "audio/mpeg"), "audio/mpeg", "audio", False),
        (File("a.csv", b"x", "text/csv"), "text/plain", "document", False),
    ]:
        message = content.media(file, "1")
        assert (content.as_upload(file).mime, message["type"]) == (upload_type, kind)
        assert message[kind].get("voice", False) == is_voice


def test_each_error_has_its_outcome_at_once_and_late():
    for codes, kind, is_retried_late in [
        ((0, 190, 10, 200, 368, 131031, 131042), BadCredentials, False),
        ((4, 80007, 130429, 131056), Throttled, True),
        ((2, 131000, 131016), Failed, True),
        ((1,), Unknown, True),
        ((131026, 131030, 131049, 132001), Permanent, False),
        ((100, 131009, 131053, 999999), BadContent, False),
    ]:
        for code in codes:
            outcome = classify(Response(400, {}, orjson.dumps(Refused(code).body)))
            assert isinstance(outcome, kind) and "Hello" not in repr(outcome), code
            assert (
                outcome.whole_account == (code != 131056)
                if kind is Throttled
                else str(code) in outcome.reason
            )
            assert (resend_delay(code) is not None) == is_retried_late, code
    wrong_number = Response(400, {}, orjson.dumps(Refused(100, error_subcode=33).body))
    assert "phone_number_id" in classify(wrong_number).reason
    assert isinstance(classify(Response(502, {}, b"<html>")), Unknown)


def test_the_token_goes_only_to_meta_and_to_api_url():
    trusted = "https://lookaside.fbsbx.com/a https://mmg.whatsapp.net/a http://127.0.0.1:81/a"
    others = """
        http://lookaside.fbsbx.com/a https://lookaside.fbsbx.com:444/a https://notfbsbx.com/a
        https://lookaside.fbsbx.com.example.org/a https://lookaside.fbsbx.com@example.org/a
        http://127.0.0.1:82/a /a
    """
    urls = (trusted + others).split()
    assert [u for u in urls if may_get_token(URL(u), "http://127.0.0.1:81/v1")] == trusted.split()


@pytest.fixture
async def whatsapp():
    async with WhatsApp() as whatsapp:
        yield whatsapp


@pytest.fixture
async def adapter(whatsapp, store):
    """Its `api_url` has no version."""
    account = WhatsAppSettings(**whatsapp.account | TEMPLATE | {"api_url": whatsapp.url})
    adapter = WhatsAppAdapter(account, store.notes_of("whatsapp"))
    yield adapter
    await adapter.close()


async def test_a_page_of_two_messages_goes_on_where_it_stopped(adapter, whatsapp, store):
    body, same = Body(" ".join(WORDS), buttons=YES_OR_NO), origin()
    whatsapp.refusals = [None, 131056]
    assert await adapter.send(whatsapp.chat, body, same) == Throttled(6)
    assert isinstance(await adapter.find(whatsapp.chat, same), Failed), "half a page is not found"
    done = await adapter.send(whatsapp.chat, body, same)
    first, last = whatsapp.accepted
    assert done == await adapter.find(whatsapp.chat, same) == Done(first.id)
    assert (" ".join(whatsapp.shown()).split(), len(last.choices)) == (WORDS, 2)
    assert await Sends(store.notes_of("whatsapp"), NUMBER_ID).page_id(last.id) == first.id


async def test_a_window_that_whatsapp_calls_closed_takes_only_templates(adapter, whatsapp):
    async def send(body, key):
        return await adapter.send(whatsapp.chat, body, origin(key))

    whatsapp.closed, whatsapp.refuses_at_once = {ANN.number}, True
    assert isinstance(await send(body := Body("\n".join(WORDS)), "k1"), Failed)
    assert isinstance(await send(body, "k1"), Done)
    assert " ".join(whatsapp.shown()).replace("↵", "").split() == WORDS
    calls = whatsapp.calls
    assert isinstance(await send(Body("Go?", buttons=YES_OR_NO), "k2"), BadContent)
    assert await send(replace(body, is_status=True), "k3") == Done()
    file = await adapter.send_file(whatsapp.chat, File("a.txt", b"a", "text/plain"), origin("k4"))
    assert isinstance(file, Permanent) and "cannot carry a file" in file.reason
    assert whatsapp.calls == calls
    whatsapp.refusals = [131047]
    assert isinstance(await send(Body("Hello"), "k5"), Permanent), "or it would be tried for ever"


async def test_a_chat_that_names_nobody_gets_the_cause_and_no_call(adapter, whatsapp):
    for name in ("whatsapp:+15551234567", "whatsapp:ann", "whatsapp:15551234567:thread"):
        outcome = await adapter.send(Address.parse(name), Body("Hello"), origin())
        assert isinstance(outcome, Permanent) and "with no +" in outcome.reason
    assert whatsapp.calls == 0


async def test_nothing_is_sent_that_could_not_be_noted(whatsapp):
    adapter = WhatsAppAdapter(WhatsAppSettings(**whatsapp.account), NoNotes())
    assert isinstance(await adapter.send(whatsapp.chat, Body("Hello"), origin()), Failed)
    await adapter.close()
    assert whatsapp.calls == 0
