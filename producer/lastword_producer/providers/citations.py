"""The sources that a provider sends beside its text, as a Markdown list."""

import re
from typing import Any
from urllib.parse import quote, urlsplit

from lastword_producer.providers.loose import as_object, as_string
from lastword_shared.protocol.events import valid_text

MAX_SOURCES = 100
_MAX_URL_CHARS = 2000
_MAX_TITLE_CHARS = 100
_WEB_ADDRESS = re.compile(r"https?://[\w.:-]+(?:[/?#]|\Z)")
_MARKS = re.compile(r"[\\`*_~\[\]<>$|&]")


class Sources:
    """They keep the order in which they came, as a text may refer to them by number."""

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}

    def add(self, citations: Any) -> None:
        """Take a list of addresses, or of objects with a `url` and perhaps a `title`."""
        for citation in citations if isinstance(citations, list) else ():
            fields = as_object(as_object(citation).get("url_citation") or citation)
            url = as_string(fields.get("url") or fields.get("source") or citation)
            fits = len(url) <= _MAX_URL_CHARS and len(self._titles) < MAX_SOURCES
            if fits and _WEB_ADDRESS.match(url) and not self._titles.get(url):
                self._titles[url] = as_string(fields.get("title"))

    def after(self, text: str) -> str:
        """What to add to the text. That is nothing if the text has every address already."""
        if not text or all(url in text for url in self._titles):
            return ""
        links = (_link(valid_text(url), valid_text(title)) for url, title in self._titles.items())
        return "\n\nSources:\n" + "\n".join(f"{n}. {link}" for n, link in enumerate(links, 1))


def _link(url: str, title: str) -> str:
    address = quote(url, safe=":/?#@!$&'*+,;=%")
    label = " ".join(title.split())[:_MAX_TITLE_CHARS] or urlsplit(address).netloc
    escaped = _MARKS.sub(r"\\\g<0>", label)
    return f"[{escaped}]({address})"
