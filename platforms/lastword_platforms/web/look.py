"""What makes the page an account's own: its words in the visitor's language, and its branding."""

import html
import logging
import re
from functools import cache, cached_property
from importlib.resources import files

import orjson
from aiohttp import web

from lastword_shared.errors import SettingsError
from lastword_shared.notices import Notice, Wording, spoken_language
from lastword_shared.notices.catalogue import all_codes, placeholders, translations
from lastword_shared.runtime.static import StaticFiles
from lastword_shared.text.pager import Pager
from . import WebSettings
from .entries import LAYOUT, answer_entry
from .logo import Logo, load_logo

log = logging.getLogger(__name__)

MOST_LANGUAGES = 20
"""Of those that a browser lists."""

_RANGE = re.compile(
    r"\s*([a-z]{2,3}(?:-[a-z0-9]{1,8}){0,3})\s*(?:;\s*q=([01](?:\.\d*)?))?\s*", re.I
)
_TEMPLATES = ("index.html", "bubble.js")


def browser_language(request: web.Request) -> str:
    """The tag from `Accept-Language` that serves best, or empty.

    That is the first which the catalogue speaks. English serves for any other language too, so in
    its place the browser's first choice is given, which an agent may well speak.
    """
    listed = request.headers.get("Accept-Language", "").split(",")[:MOST_LANGUAGES]
    weights = {found[1]: float(found[2] or 1) for found in map(_RANGE.fullmatch, listed) if found}
    tags = sorted((tag for tag in weights if weights[tag]), key=lambda tag: -weights[tag])
    spoken = next(filter(spoken_language, tags), "en")
    return next(iter(tags), "") if spoken_language(spoken) == "en" else spoken


class Look:
    """Without a pass, anyone gets the words and the colour. The rest comes with the feed."""

    def __init__(self, name: str, account: WebSettings) -> None:
        self._name, self._account = name, account
        self._files = StaticFiles(files(__package__) / "page", account.origins)

    def wording(self, request: web.Request) -> Wording:
        return self._account.wording(browser_language(request))

    def response(self, request: web.Request, name: str) -> web.Response:
        """One of the page's files. An empty name stands for `index.html`."""
        if (name or "index.html") not in _TEMPLATES:
            return self._files.response(request, name)
        response = self._files.response(request, name, self._blanks(self.wording(request)))
        response.headers["Vary"] = "Accept-Language"
        return response

    def greeting(self, request: web.Request) -> dict[str, object]:
        """What a feed's first event says of the account."""
        account, language = self._account, browser_language(request)
        own = account.greeting_for(language)
        pages = Pager(LAYOUT).pages(account.wording(language).say(own)) if own else ()
        return {
            "title": account.title,
            "logo": self.logo and self.logo.mime,
            "welcome": [orjson.loads(answer_entry(page)) for page in pages],
            "commands": account.listed_commands,
        }

    @cached_property
    def logo(self) -> Logo | None:
        try:
            return load_logo(self._account.logo) if self._account.logo else None
        except SettingsError as error:
            log.error("%s: the page has no logo, since %s", self._name, error)
            return None

    def _blanks(self, wording: Wording) -> dict[str, str]:
        """Each word as HTML, and `look`, which is JSON that is safe in HTML and in a script."""
        words = {name: wording.say(notice) for name, notice in _words().items()}
        look = {
            "language": wording.language,
            "words": words,
            "colours": _colours(self._account.colour),
            "origins": self._account.origins,
        }
        blanks = {name: html.escape(word) for name, word in words.items()}
        as_json = orjson.dumps(look).decode().replace("<", r"\u003c")
        return blanks | {"language": wording.language, "look": as_json}


@cache
def _words() -> dict[str, Notice]:
    """The page's sentences by name. Their parameters stay in braces, for the page to fill in."""
    return {
        code.removeprefix("web."): Notice(
            code, **{name: f"{{{name}}}" for name in placeholders(translations(code)["en"])}
        )
        for code in all_codes()
        if code.startswith("web.")
    }


def _colours(accent: str) -> dict[str, str]:
    """The account's colour, and white or black, whichever WCAG finds easier to read on it."""
    shares = [value / 255 for value in bytes.fromhex(accent[1:])]
    red, green, blue = (
        share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares
    )
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return {"--accent": accent, "--on-accent": "#000" if luminance > 0.179 else "#fff"}
