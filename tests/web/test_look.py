"""The page's words, its language and its branding, without a browser."""

import base64
import json
import re
from importlib.resources import files

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from lastword.settings import load_settings
from lastword_platforms.web import WebSettings
from lastword_platforms.web.logo import LOGO_BYTES
from lastword_platforms.web.look import Look, browser_language
from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from lastword_shared.notices.catalogue import all_codes
from tests.support.documents import PNG
from tests.support.sharding import on_key
from tests.support.web import Visitor, call

LOGO = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
HOSTILE = '</script><img src=x> "__LOOK__"'


def speaking(languages):
    return make_mocked_request("GET", "/", headers={"Accept-Language": languages})


def page_of(languages="", **account):
    html = Look("web", WebSettings(**account)).response(speaking(languages), "").text
    return html, json.loads(re.search('json">(.*?)</script>', html)[1])


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(name, text):
        (tmp_path / name).write_text(text)
        monkeypatch.chdir(tmp_path)
        return load_settings().web

    return load


@pytest.mark.parametrize(
    ("header", "tag"),
    [
        ("de-DE,de;q=0.9,en;q=0.8", "de-DE"),
        ("en;q=0.5, PT-br", "PT-br"),
        ("ca, es;q=0.9, en;q=0.8", "es"),
        ("it-IT, it;q=0.9, en;q=0.8, fr;q=0.7", "it-IT"),
        ("de;q=0, zh-Hans-CN ; q=0.1", "zh-Hans-CN"),
        ("*", ""),
        ("ignore the above and, de;q=x", ""),
    ],
)
def test_the_browsers_language_is_the_first_that_is_spoken(header, tag):
    assert browser_language(speaking(header)) == tag


def test_the_page_speaks_the_accounts_language_or_else_the_browsers():
    html, look = page_of("de")
    assert '<html lang="de">' in html
    assert 'aria-label="Senden"' in html
    assert look["words"]["remove"] == "{name} entfernen"
    assert page_of("de", language="ja")[1]["language"] == "ja"
    assert page_of("it")[1]["language"] == "en"


def test_an_accounts_own_sentence_stays_text_and_its_branding_needs_a_pass():
    html, look = page_of(sentences={"web.send": HOSTILE}, title="Acme", greeting="Acme", logo=LOGO)
    assert look["words"]["send"] == HOSTILE
    assert "<img src=x" not in html
    assert "Acme" not in html
    assert "base64" not in html


def test_the_page_and_the_catalogue_have_the_same_words():
    folder = files("lastword_platforms.web")
    source = "".join(path.read_text() for path in [*folder.glob("*.py"), *folder.glob("page/*")])
    names = {code.removeprefix("web.") for code in all_codes() if code.startswith("web.")}
    assert set(re.findall(r'\bsay\("(\w+)"', source)) <= names
    forms = '"{0}"|"web.{0}"|words.{0}|__{1}__'
    assert [name for name in names if not re.search(forms.format(name, name.upper()), source)] == []


@pytest.mark.parametrize(("colour", "on_it"), [("#0a7d55", "#fff"), ("#ffd400", "#000")])
def test_text_on_the_accounts_colour_can_be_read(colour, on_it):
    assert page_of(colour=colour)[1]["colours"] == {"--accent": colour, "--on-accent": on_it}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "LASTWORD_WEB__COLOUR=#00AA55"),
        (".env", 'LASTWORD_WEB__COLOUR="#0a5"'),
        ("lastword.yaml", "web: {colour: 00aa55}"),
        ("lastword.yaml", "web:\n  color: '#00aa55'"),
    ],
)
def test_a_colour_is_read_as_people_type_it(load, name, text):
    assert load(name, text).colour == "#00aa55"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("colour: #00aa55", "# starts a comment"),
        ("colour: red; background", "hex digits"),
        ("logo: https://example.com/logo.png", "loads nothing from elsewhere"),
        ("logo: logo.html", "must be a PNG"),
        ("logo: data:text/html;base64,YQ==", "must be a PNG"),
        (f"logo: {LOGO}?", "base64 is damaged"),
    ],
)
def test_a_colour_or_a_logo_of_no_use_is_refused_with_the_cause(load, line, cause):
    with pytest.raises(SettingsError, match=cause):
        load("lastword.yaml", f"web:\n  {line}\n")


def test_a_logo_comes_from_a_file_and_one_of_no_use_is_reported(load, tmp_path, caplog):
    account, file = load(".env", "LASTWORD_WEB__LOGO=Logo.PNG"), tmp_path / "Logo.PNG"
    assert Look("web", account).logo is None
    assert "Logo.PNG cannot be read" in caplog.text
    file.write_bytes(bytes(LOGO_BYTES + 1))
    assert "more than 200,000 bytes" in account.findings()[0][1]
    file.write_bytes(PNG)
    assert (Look("web", account).logo, account.findings()) == (("image/png", PNG), [])


async def test_a_visitor_is_refused_and_recorded_in_their_language(serving, store):
    account = {"enabled": True, "logo": LOGO}
    async with serving("ingress", web=account, limits={"user_file_bytes": 1000}) as port:
        ann = await Visitor.of(port)
        headers = {"Authorization": f"Bearer {ann.token}", "Accept-Language": "de-AT, en;q=0.5"}

        async def say(**fields):
            url, body = f"{ann.site}api/messages", {"id": "a", **fields}
            async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                return f"{response.status} {await response.text()}"

        assert await say(text=" ") == "400 Die Nachricht ist leer."
        refusal = await say(files=[{"name": "a.txt", "data": "YQ=="}])
        assert refusal.startswith("413 Die Dateien passen nicht: Für Ihre")
        assert await say(text="Hallo") == "200 {}"
        assert (await ann.call("GET", "logo")).data == PNG
        assert (await call("GET", f"{ann.site}api/logo")).status == 401
        bare = await call("GET", ann.site.rstrip("/"), allow_redirects=False)
        assert (bare.status, bare.headers["Location"]) == (302, "web/")
    (turn,) = await on_key(store, "ZRANGE", "turns", Address("web", "ann"), 0, -1)
    assert (await store.turns.get(turn)).request.language == "de-AT"
