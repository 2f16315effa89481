"""Finds the secrets in the settings, and hides them there and in any other text."""

import json
import re
import shlex
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from lastword_shared.model import tokens
from .archive import ArchiveSettings
from .fields import SECRET_PATH, Section
from .mcp import McpServerSettings
from .schema import Settings

MASK = "***"
# A value such as "1" in an MCP server's env hides nothing, and masking it would garble every line.
_SHORTEST_SECRET = 4

_Hide = Callable[[str], str]


def _pattern(before: str, secret: str) -> re.Pattern[str]:
    return re.compile(f"(?P<before>{before})(?P<secret>{secret})", re.IGNORECASE)


_WORD = r"[\w-]{0,40}(?:password|passwd|secret|token|key|signature|authorization|cookie)"
_LABEL = re.compile(_WORD, re.IGNORECASE)
_URL = re.compile(r"""\b[a-z][a-z0-9+.-]{0,30}://[^\s"']+""", re.IGNORECASE)
# A password, or a token in place of the user.
_LOGIN = _pattern(r"^[^:]*://(?:[^/?#:]*:)?", r"[^/?#]+(?=@)")
_PARAMETER = _pattern(rf"[?&]{_WORD}=", r"[^&]+")
# All that follows the host, unless it is a path that every server has.
_TAIL = _pattern(r"^https?://[^/?#]*+", r"(?!(?:/(?:api|v\d|mcp|sse))*/?$).+")
_FLAG = _pattern(rf"(?<![\w-])--{_WORD}[= ]", r"\S+")
_ASSIGNMENT = _pattern(r"^(?:--header=|--env=|-[He](?=\w))[\w-]+[:=] *", ".+")
_LABELLED = _pattern(rf"^{_WORD}[:=] *", ".+")
# Within a shell's line, or JSON.
_EMBEDDED = _pattern(
    rf"""(?<![\w?&/-]){_WORD}["']?[:=] *["']?(?:(?:bearer|basic|token) +)?""", r"""[^\s"']+"""
)
_VALUE = _pattern(r"^[\w-]+[:=] *", ".+")
_PLAIN = re.compile(
    r"(?:~|\.{0,2})/[\w./ -]*|[\d.]{1,15}|(?i:true|false|none|debug|info|warn(?:ing)?|error"
    r"|production|development|localhost|json|stdio|utf-8)"
)
_SECRET_NAME = re.compile("pass|pwd|secret|token|key|auth|cred|pin|hook", re.IGNORECASE)
_VALUE_FLAGS = ("-H", "--header", "--headers", "-e", "--env")


class Scrubber:
    """Masks secrets in a text, also as they look in a URL, in JSON and in a repr.

    It knows the API's tokens by their shape, since only their digests are stored.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._known: set[str] = set()
        self._forms: list[str] = []
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        long = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        if forms := {form for secret in long for form in _spellings(secret)} - self._known:
            self._known |= forms
            self._forms = sorted([*self._forms, *forms], key=len, reverse=True)

    def __call__(self, text: str, but: Container[str] = ()) -> str:
        for form in self._forms:
            if form in text and form not in but:
                text = text.replace(form, MASK)
        return tokens.SECRET.sub(MASK, text) if tokens.SECRET_START in text else text


def masked(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, fit to print."""
    return _hide_all(settings, lambda secret: MASK)


def masked_values(values: dict[str, Any]) -> Any:
    """Free-form values, without those that their keys or their forms show to be secrets."""
    return _hidden(values, lambda secret: MASK)


def secrets_of(settings: Section) -> set[str]:
    secrets: set[str] = set()

    def note(secret: str) -> str:
        # A library may print a password decoded, or a header's token without its scheme.
        for part in (secret, *_tokens_in(secret)):
            secrets.update((part, unquote(part), re.sub(r"(?i)^(bearer|basic|token) +", "", part)))
        return MASK

    if isinstance(settings, Settings):
        _hide_all(settings, note)
    else:
        _hidden(settings, note)
    return secrets - {"", MASK}


def plain_values(settings: Settings) -> set[str]:
    """The values in MCP servers' `env` that are no secrets, though the log takes them for such.

    They are folders, switches and small numbers, without which a tool's result would be wrong.
    """
    agents = [settings.of_agent(name).agent for name in ("", *settings.agents)]
    plain, secret = set[str](), set[str]()
    for server in (server for agent in agents for server in agent.mcp_servers.values()):
        for name, hidden in server.env.items():
            value = hidden.get_secret_value()
            is_plain = _PLAIN.fullmatch(value) and not _SECRET_NAME.search(name)
            (plain if is_plain else secret).add(value)
    return plain - secret


def _tokens_in(tail: str) -> list[str]:
    """The parts of a URL's path and query that are no plain words, which a log needs."""
    parts = re.split(r"[?&][^=&]*=|[/?&#]", tail) if tail.startswith(("/", "?")) else []
    return [part for part in parts if len(part) > 5 and not re.fullmatch("[a-z]{,15}", part)]


def _spellings(secret: str) -> set[str]:
    return {
        secret,
        quote(secret, errors="replace"),
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
        json.dumps(secret)[1:-1],
        repr(secret)[1:-1],
        repr(secret.encode(errors="replace"))[2:-1],
    }


def _hide_all(settings: Settings, hide: _Hide) -> dict[str, Any]:
    values = {name: _hidden(value, hide) for name, value in settings if name != "redis_url"}
    # Where Redis is helps the reader, and only its password is secret.
    url = settings.redis_url and _url(settings.redis_url.get_secret_value(), hide)
    return {"redis_url": url, **values}


def _hidden(value: Any, hide: _Hide, label: str = "") -> Any:
    """`label` is the value's key in free-form parameters."""
    match value:
        case SecretStr():
            return hide(value.get_secret_value())
        case str() if _LABEL.fullmatch(label):
            return hide(value)
        case str():
            return _masking(_URL.sub(lambda url: _url(url[0], hide), value), hide, _FLAG)
        case BaseModel():
            fields = {name: _field(value, name, hide) for name in type(value).model_fields}
            return fields | _hidden(value.model_extra or {}, hide)
        case dict():
            return {name: _hidden(item, hide, str(name)) for name, item in value.items()}
        case tuple() | list():
            return [_hidden(item, hide) for item in value]
        case _:
            return to_jsonable_python(value)


def _field(section: BaseModel, name: str, hide: _Hide) -> Any:
    match section, name, getattr(section, name):
        case _, _, str(url) if SECRET_PATH in type(section).model_fields[name].metadata:
            return _endpoint(url, hide)
        case ArchiveSettings(), "url", SecretStr() as url:  # Only its password is secret.
            return _url(url.get_secret_value(), hide)
        case McpServerSettings(), "args", words:
            return _words(words, hide)
        case McpServerSettings(), "command", str(line):
            try:
                words = shlex.split(line)
            except ValueError:  # a quote is open, so there is no telling what is what
                return hide(line)
            return " ".join(shlex.quote(w) if " " in w else w for w in _words(words, hide))
        case _, _, value:
            return _hidden(value, hide)


def _words(words: Sequence[str], hide: _Hide) -> list[str]:
    return [_word(word, flag, hide) for flag, word in zip(("", *words), words, strict=False)]


def _word(word: str, flag: str, hide: _Hide) -> str:
    if flag.startswith("-") and _LABEL.fullmatch(flag):
        return hide(word)
    if _URL.match(word):
        return _endpoint(word, hide)
    for whole in (_VALUE,) if flag in _VALUE_FLAGS else (_ASSIGNMENT, _LABELLED):
        if whole.match(word):
            return _masking(word, hide, whole)
    return _masking(_URL.sub(lambda url: _endpoint(url[0], hide), word), hide, _FLAG, _EMBEDDED)


def _url(url: str, hide: _Hide) -> str:
    return _masking(url, hide, _LOGIN, _PARAMETER)


def _endpoint(url: str, hide: _Hide) -> str:
    """Many services put the credential in the path or the query, under any name."""
    return _masking(_url(url, hide), lambda tail: f"/{hide(tail)}", _TAIL)


def _masking(text: str, hide: _Hide, *patterns: re.Pattern[str]) -> str:
    for pattern in patterns:
        text = pattern.sub(lambda found: found["before"] + hide(found["secret"]), text)
    return text
