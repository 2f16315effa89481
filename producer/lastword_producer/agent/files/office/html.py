"""The HTML of a mail, as text. Nothing that it refers to is fetched."""

import re
from collections.abc import Iterator

from lxml import etree

from .output import (
    MERGED_ABOVE,
    MERGED_LEFT,
    MOST_COLUMNS,
    PLAIN,
    Look,
    Output,
    Refused,
    Run,
    joined,
    left_out,
    link,
)
from .package import Element

MOST_TAGS = 200_000
_UNSHOWN = {"head", "script", "style", "template", "title"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *_HEADINGS,
    *("address", "article", "blockquote", "center", "dd", "div", "dt", "footer", "header", "hr"),
    *("li", "ol", "p", "pre", "section", "table", "td", "th", "tr", "ul"),
}
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")
_PADDING = re.compile("(?:[\u034f\u200b\u200c\u00ad\ufeff][ \xa0\u2007]*){2,}")
"""Newsletters pad their preview text with these."""
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_MOST_SPAN = 1000


def write_html(html: str, output: Output) -> None:
    if html.count("<") > MOST_TAGS:
        raise Refused("too large")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(html.encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():  # It has dropped what lies too deep, or did not fit.
        raise Refused("too large")
    if root is not None:
        _Writer(output, PLAIN).write(root)


class _Writer:
    """Walks without recursion, since tags that are never closed nest very deep."""

    def __init__(self, output: Output, look: Look) -> None:
        self._output = output
        self._runs: list[Run] = []
        self._looks = [look]
        self._lists: list[int | None] = []
        """The next number of each open list, if it has numbers."""
        self._link_starts: list[int] = []
        self._marker = ""
        self._quotes = self._preformatted = self._level = 0

    def write(self, root: Element) -> None:
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if event == "end":
                self._end(element)
                self._add(None if element is root else element.tail)
                continue
            self._start(element)
            if element.tag in _UNSHOWN:
                walk.skip_subtree()
            elif element.tag == "table" and _holds_data(element):
                self._write_table(element)
                walk.skip_subtree()
            else:
                self._add(element.text)
        self._flush()

    def _start(self, element: Element) -> None:
        tag = element.tag
        if tag in _BLOCKS:
            self._flush()
        self._looks.append(_look(element, self._looks[-1]))
        self._quotes += tag == "blockquote"
        self._preformatted += tag == "pre"
        if tag in _HEADINGS:
            self._level = _HEADINGS[tag]
        elif tag in ("ol", "ul"):
            self._lists.append(_number(element, "start") if tag == "ol" else None)
        elif tag == "li" and self._lists and (number := self._lists[-1]) is not None:
            number = _number(element, "value", number)
            self._marker, self._lists[-1] = f"{number}.", number + 1
        elif tag == "li":
            self._marker = "-"
        elif tag == "a":
            self._link_starts.append(len(self._runs))
        elif tag == "br":
            self._runs.append(("\n", self._looks[-1]))
        elif tag == "img" and min(_number(element, side, 2) for side in ("width", "height")) > 1:
            self._runs.append((left_out("Picture", element.get("alt", "")), PLAIN))

    def _end(self, element: Element) -> None:
        tag = element.tag
        if tag in _BLOCKS:
            self._flush()
        self._looks.pop()
        self._quotes -= tag == "blockquote"
        self._preformatted -= tag == "pre"
        if tag in _HEADINGS:
            self._level = 0
        elif tag in ("ol", "ul"):
            self._lists.pop()
        elif tag == "a" and not (address := element.get("href", "#")).startswith("#"):
            start = self._link_starts.pop()
            self._runs[start:] = [(link(joined(self._runs[start:]), address.strip()), PLAIN)]
        elif tag == "a":
            self._link_starts.pop()

    def _add(self, text: str | None) -> None:
        if text:
            text = text if self._preformatted else _WHITESPACE.sub(" ", text)
            self._runs.append((_PADDING.sub("", text), self._looks[-1]))

    def _flush(self) -> None:
        text, self._runs = joined(self._runs).strip(), []
        if not text:
            return
        if not self._preformatted:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        if quote := "> " * min(self._quotes, 9):
            self._output.paragraph(
                quote + f"{self._marker} {text}".strip().replace("\n", f"\n{quote}")
            )
        elif self._level:
            self._output.heading(text, self._level)
        elif self._marker:
            self._output.item(self._marker, text, max(len(self._lists) - 1, 0))
        else:
            self._output.paragraph(text)
        self._marker = ""

    def _write_table(self, table: Element) -> None:
        self._output.paragraph("".join(map(self._text_in, table.iter("caption"))))
        covered: dict[int, int] = {}
        """For each column, the last row that a cell from above reaches."""
        for number, row in enumerate(table.iter("tr")):
            cells: list[str] = []
            for cell in _cells(row):
                while covered.get(len(cells), -1) >= number:
                    cells.append(MERGED_ABOVE)
                width, height = (min(_number(cell, s), _MOST_SPAN) for s in ("colspan", "rowspan"))
                if len(cells) + width > MOST_COLUMNS:
                    raise Refused("too large")
                covered |= dict.fromkeys(range(len(cells), len(cells) + width), number + height - 1)
                cells += [self._text_in(cell), *[MERGED_LEFT] * (width - 1)]
            while covered.get(len(cells), -1) >= number:
                cells.append(MERGED_ABOVE)
            self._output.row(cells)
        self._output.end_table()

    def _text_in(self, element: Element) -> str:
        output = self._output.inner()
        row = element.getparent()
        _Writer(output, self._looks[-1] if row is None else _look(row, self._looks[-1])).write(
            element
        )
        return output.text()


def _holds_data(table: Element) -> bool:
    """Mails also lay out their pages with tables, which hold tables or have a single column."""
    if (
        table.get("role") == "presentation"
        or next(table.iterdescendants("table"), None) is not None
    ):
        return False
    return any(len(list(_cells(row))) > 1 for row in table.iter("tr"))


def _cells(row: Element) -> Iterator[Element]:
    return row.iter("td", "th")


def _look(element: Element, outer: Look) -> Look:
    tag, style = element.tag, element.get("style", "")
    return Look(
        outer.is_struck or tag in ("s", "strike", "del") or "line-through" in style,
        outer.is_hidden or "hidden" in element.attrib or bool(_HIDDEN.search(style)),
        outer.is_raised or tag == "sup",
        outer.is_lowered or tag == "sub",
    )


def _number(element: Element, name: str, usual: int = 1) -> int:
    found = re.match(r"\s*(\d{1,9})", element.get(name, ""))
    return int(found[1]) if found else usual
