"""The text of OpenDocument files, which is the same in a document, a cell and a drawing."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from .lists import Counter
from .odf_styles import DEFINITIONS, OUTLINE, Styles, look_of, symbol_font
from .output import (
    MERGED_ABOVE,
    MERGED_LEFT,
    MOST_COLUMNS,
    PLAIN,
    TRACKED_CHANGES,
    Output,
    Refused,
    Run,
    aside,
    comment,
    joined,
    left_out,
    link,
)
from .package import (
    Element,
    Package,
    Part,
    attribute,
    child,
    children,
    descendants,
    is_true,
    name_of,
    text_of,
)
from .symbols import symbols

SHAPES = ("frame", "custom-shape", "rect", "ellipse", "caption", "line", "connector", "g")
_PARAGRAPHS = ("p", "h")
_MARKS = ("change-start", "change-end")
BLOCKS = (*_PARAGRAPHS, "list", "table-row", "tracked-changes", "forms", *_MARKS, *SHAPES)
_NOT_TEXT = ("ruby-text", "number", "script", "event-listeners", "binary-data")
_CHARACTERS = {"tab": "\t", "line-break": "\n"}
_MOST_SPACES = 100
_WHITESPACE = re.compile(r"[ \t\r\n]+")
_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"


def open_package(data: bytes) -> Package:
    package = Package(data)
    if (manifest := "META-INF/manifest.xml") in package:
        for entry in Part(package, manifest).stream("file-entry"):
            if child(entry, "encryption-data") is not None:
                raise Refused("password")
    return package


def repeats(element: Element, what: str) -> int:
    return int(attribute(element, f"number-{what}", "1"))


class Text:
    """Writes the text of one file, whose styles, lists and changes it keeps track of."""

    def __init__(self, package: Package, output: Output) -> None:
        self.styles = Styles()
        self._package, self._output = package, output
        self._lists: dict[str, Counter] = {}
        """By the list's id, and the latest of each style by that style's name."""
        self._headings = Counter()
        self._table: Element | None = None
        self._deletions: set[str] = set()
        self._open_deletions: set[str] = set()
        self._controls: dict[str, str] = {}
        self._charts: list[Part] = []

    def text_in(self, container: Iterable[Element]) -> str:
        output, table = self._output.inner(), self._table
        self.write(container, output)
        self._table = table
        return output.text()

    def write(self, blocks: Iterable[Element], output: Output) -> None:
        for block in blocks:
            kind = name_of(block)
            if kind in _PARAGRAPHS:
                self._write_paragraph(block, output)
            elif kind == "list":
                self._write_list(block, output, *self._numbering(block), depth=0)
            elif kind == "table-row":
                self._write_row(block, output)
            elif kind in DEFINITIONS:
                self.styles.define(block)
            elif kind == "tracked-changes":
                self._take_changes(block)
            elif kind in _MARKS:
                self._follow_change(block)
            elif kind == "forms":
                self._controls |= _controls(block)
            elif kind in SHAPES:
                output.paragraph(self._shape(block))
            elif kind != "annotation":
                self.write(block, output)
            if output is self._output:
                self.write_charts()

    def write_charts(self) -> None:
        """Writes those met since the last call. Their tables cannot stand inside a paragraph."""
        while self._charts:
            chart = self._charts.pop(0).tree()
            titles = (text_of(title).strip() for title in descendants(chart, "title"))
            self._output.paragraph(aside("Chart", "; ".join(titles)) or "[Chart]")
            for row in descendants(chart, "table-row"):
                self._output.row(text_of(child(cell, "p")) for cell in row)
            self._output.end_table()

    def comment(self, annotation: Element) -> str:
        return comment(text_of(child(annotation, "creator")), self.text_in(annotation))

    def paragraph(self, element: Element) -> str:
        text = joined(self._runs(element, self.styles.resolve("paragraph", element)))
        sections = element.iterancestors("{*}section")
        is_hidden = any(attribute(section, "display") == "none" for section in sections)
        return aside("Hidden", text) if is_hidden else text

    def _write_paragraph(
        self, element: Element, output: Output, marker: str = "", depth: int = 0
    ) -> None:
        text = self.paragraph(element)
        if name_of(element) == "h":
            level = max(int(attribute(element, "outline-level", "1")), 1)
            is_numbered = not is_true(attribute(element, "is-list-header"))
            if not marker and is_numbered and self._follows_the_outline(element):
                start = attribute(element, "start-value")
                marker = self.styles.count(OUTLINE, self._headings, level - 1, start)
            output.heading(text and f"{marker.removeprefix('-')} {text}", level)
        elif marker:
            output.item(marker, text, depth)
        else:
            output.paragraph(text)

    def _follows_the_outline(self, heading: Element) -> bool:
        return self.styles.resolve("paragraph", heading).get("list", "Outline") == "Outline"

    def _numbering(self, element: Element) -> tuple[str, Counter]:
        """The style of an outermost list, and the count with which it starts or goes on."""
        style = attribute(element, "style-name")
        if not style and (first := next(descendants(element, *_PARAGRAPHS), None)) is not None:
            style = self.styles.resolve("paragraph", first).get("list", "")
        goes_on = is_true(attribute(element, "continue-numbering"))
        earlier = attribute(element, "continue-list") or (f"style {style}" if goes_on else "")
        counter = self._lists.get(earlier) or Counter()
        self._lists[element.get(_XML_ID, "no id")] = self._lists[f"style {style}"] = counter
        return style or "none", counter

    def _write_list(
        self, element: Element, output: Output, style: str, counter: Counter, depth: int
    ) -> None:
        for item in children(element, "list-item", "list-header"):
            is_counted = name_of(item) == "list-header"
            for block in item:
                kind = name_of(block)
                if kind == "list":
                    self._write_list(block, output, style, counter, depth + 1)
                elif kind in _PARAGRAPHS and not is_counted:
                    own_style = attribute(item, "style-override", style)
                    start = attribute(item, "start-value")
                    marker = self.styles.count(own_style, counter, depth, start)
                    self._write_paragraph(block, output, marker, depth)
                    is_counted = True
                else:
                    self.write([block], output)

    def _write_row(self, row: Element, output: Output) -> None:
        if (table := next(row.iterancestors("{*}table"), None)) is not self._table:
            output.end_table()
            self._table = table
        cells: list[str] = []
        spanned_until = 0
        for cell in children(row, "table-cell", "covered-table-cell"):
            if len(cells) + (times := repeats(cell, "columns-repeated")) > MOST_COLUMNS:
                raise Refused("too large")
            if name_of(cell) == "table-cell":
                spanned_until = len(cells) + repeats(cell, "columns-spanned")
                cells += [self.text_in(cell)] * times
            else:
                places = range(len(cells), len(cells) + times)
                cells += [MERGED_LEFT if at < spanned_until else MERGED_ABOVE for at in places]
        for _ in range(repeats(row, "rows-repeated") if any(cells) else 1):
            output.row(cells)

    def _take_changes(self, changes: Element) -> None:
        """Deleted text is kept here as a rule, but may also stand between marks in the body."""
        for region in children(changes, "changed-region"):
            self._output.note(TRACKED_CHANGES)
            if child(region, "deletion") is not None and child(region, "insertion") is None:
                self._deletions.add(attribute(region, "id"))

    def _follow_change(self, mark: Element) -> None:
        change = attribute(mark, "change-id")
        if name_of(mark) == "change-end":
            self._open_deletions.discard(change)
        elif change in self._deletions:
            self._open_deletions.add(change)

    def _runs(self, container: Element, properties: dict[str, str]) -> Iterator[Run]:
        look, font = look_of(properties), symbol_font(properties)

        def run(text: str | None) -> Run:
            text = "" if self._open_deletions else _WHITESPACE.sub(" ", text or "")
            return symbols(text, font) if font else text, look

        yield run(container.text)
        for element in container:
            kind = name_of(element)
            if kind in _MARKS:
                self._follow_change(element)
            elif kind == "span":
                yield from self._runs(element, properties | self.styles.resolve("text", element))
            elif kind == "a":
                text, address = joined(self._runs(element, properties)), attribute(element, "href")
                yield link(text, "" if address.startswith("#") else address), PLAIN
            elif self._open_deletions or kind in _NOT_TEXT:
                pass
            elif kind == "s":
                yield " " * min(int(attribute(element, "c", "1")), _MOST_SPACES), look
            elif kind in _CHARACTERS:
                yield _CHARACTERS[kind], look
            elif (inserted := self._insert(element)) is not None:
                yield inserted, PLAIN
            else:
                yield from self._runs(element, properties)
            yield run(element.tail)

    def _insert(self, element: Element) -> str | None:
        """What stands in a paragraph for a note, a comment or a drawing, if it is one."""
        kind = name_of(element)
        if kind == "note":
            return self._output.footnote(self.text_in(children(element, "note-body")))
        if kind == "annotation":
            return f" {self.comment(element)} "
        if kind == "control":
            return self._controls.get(attribute(element, "control"), "")
        if kind == "placeholder":
            return aside("Not filled in", text_of(element))
        return self._shape(element) if kind in SHAPES else None

    def _shape(self, shape: Element) -> str:
        if name_of(shape) == "g":
            return " ".join(filter(None, map(self._shape, children(shape, *SHAPES))))
        if (embedded := next(children(shape, "object", "object-ole"), None)) is not None:
            return self._object(embedded)
        if child(shape, "image") is not None:
            description = text_of(child(shape, "desc")) or text_of(child(shape, "title"))
            return left_out("Picture", description)
        text = aside("Text box", self.text_in(children(shape, "text-box", "list", *_PARAGRAPHS)))
        return text and f" {text} "

    def _object(self, embedded: Element) -> str:
        name = posixpath.normpath(posixpath.join(attribute(embedded, "href"), "content.xml"))
        if name != "content.xml" and name in self._package:
            part = Part(self._package, name)
            for found in part.stream("annotation", "chart", "text", "spreadsheet"):
                if name_of(found) == "annotation":  # An equation's source, such as {a} over {b}.
                    return aside("Equation", " ".join(text_of(found).split()))
                if name_of(found) == "chart":
                    self._charts.append(part)
                    return ""
                break
        return left_out("Embedded object")


def _controls(forms: Element) -> dict[str, str]:
    """The value of each of a form's fields, by its id."""
    values = {}
    for control in descendants(forms, "*"):
        if name_of(control) in ("checkbox", "radio"):
            state = attribute(control, "current-state") or attribute(control, "current-selected")
            text = f"{'☒' if state in ('checked', 'true') else '☐'} {attribute(control, 'label')}"
        else:
            options = children(control, "option")
            chosen = (o for o in options if is_true(attribute(o, "current-selected")))
            labels = ", ".join(attribute(option, "label") for option in chosen)
            text = attribute(control, "current-value") or labels
        values[attribute(control, "id")] = text.strip()
    return values
