"""Word documents since 2007, with their templates and those that hold macros.

The body is streamed. mammoth holds all of it at about 50 times its size, and drops page headers
and the numbers of clauses.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from . import drawing
from .docx_styles import Numbering, Properties, Styles, look_of, value
from .equations import linear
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
    field_address,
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
)
from .symbols import symbols

_BLOCKS = ("p", "tr", "altChunk", "AlternateContent", "del", "moveFrom")
_CHANGES = ("ins", "del", "moveFrom", "moveTo", "cellDel", "cellIns")
_DELETIONS = ("del", "moveFrom")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_BODY_TEXT_LEVEL = 9


def read(data: bytes, output: Output) -> None:
    part = Package(data).main_part()
    document = _Document(part, output, Styles(part), Numbering(part))
    document.write_margins("header")
    _Story(document, part, output).write(part.stream(*_BLOCKS))
    document.write_notes()
    document.write_margins("footer")


@dataclass
class _Document:
    part: Part
    output: Output
    styles: Styles
    numbering: Numbering
    notes: dict[tuple[str, str], int] = field(default_factory=dict)
    """The number of each footnote or endnote to which the standing text refers."""
    comments: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        length = 0
        for part in self.part.related("comments"):
            for entry in part.stream("comment"):
                text = comment(attribute(entry, "author"), self.text_in(entry, part))
                if (length := length + len(text)) > self.output.room:
                    raise Refused("too long")
                self.comments[attribute(entry, "id")] = text

    def text_in(self, container: Element, part: Part) -> str:
        output = self.output.inner()
        _Story(self, part, output).write(container)
        return output.text()

    def write_margins(self, kind: str) -> None:
        texts = (self.text_in(part.tree(), part) for part in self.part.related(kind))
        for text in dict.fromkeys(texts):
            self.output.paragraph(aside(f"Page {kind}", text))

    def write_notes(self) -> None:
        for kind in ("footnote", "endnote"):
            for part in self.part.related(f"{kind}s"):
                for note in part.stream(kind):
                    if number := self.notes.get((kind, attribute(note, "id"))):
                        self.output.paragraph(f"[^{number}]: {self.text_in(note, part)}")


@dataclass
class _Field:
    """A value that Word fills in. It is saved as an instruction, and then its latest result."""

    instruction: str = ""
    has_result: bool = False


class _Story:
    """One flow of text: the body, a cell, a note, a header or a text box."""

    def __init__(self, document: _Document, part: Part, output: Output) -> None:
        self._document, self._part, self._output = document, part, output
        self._fields: list[_Field] = []
        self._table: Element | None = None
        self._carried = ""
        """The text of a paragraph whose end was deleted, which joins the next one."""
        self._graphics: list[Element] = []

    def write(self, blocks: Iterable[Element]) -> None:
        self._write_blocks(blocks)
        self._output.paragraph(self._carried)

    def _write_blocks(self, blocks: Iterable[Element]) -> None:
        for block in blocks:
            kind = name_of(block)
            if kind == "p":
                self._write_paragraph(block)
            elif kind == "tr":
                self._write_row(block)
            elif kind == "altChunk":
                self._output.paragraph(left_out("Embedded document"))
            elif kind == "AlternateContent":
                self._write_blocks(block[:1])
            elif kind in _DELETIONS:
                self._document.output.note(TRACKED_CHANGES)
            elif not kind.endswith("Pr"):
                self._write_blocks(block)

    def _write_paragraph(self, paragraph: Element) -> None:
        if next(descendants(paragraph, *_CHANGES), None) is not None:
            self._document.output.note(TRACKED_CHANGES)
        settings = child(paragraph, "pPr")
        properties = self._document.styles.resolve(settings)
        text, self._carried = self._carried + joined(self._runs(paragraph, properties)), ""
        for unfinished in self._fields:  # One that lacks its end must not swallow the rest.
            unfinished.has_result = True
        if next(children(child(settings, "rPr"), *_DELETIONS), None) is not None:
            self._carried = text
        else:
            marker, depth = self._document.numbering.count(properties) or ("", 0)
            level = int(properties.get("outlineLvl", _BODY_TEXT_LEVEL))
            if level < _BODY_TEXT_LEVEL and text.strip():
                self._output.heading(f"{marker} {text}", level + 1)
            elif marker:
                self._output.item(marker, text, depth)
            else:
                self._output.paragraph(text)
        while self._graphics:
            drawing.write_graphic(self._graphics.pop(0), self._part, self._output)

    def _write_row(self, row: Element) -> None:
        if (table := next(row.iterancestors("{*}tbl"), None)) is not self._table:
            self._output.end_table()
            self._table = table
        if child(row, "trPr", "del") is not None:
            self._document.output.note(TRACKED_CHANGES)
            return
        cells = [""] * _count(value(row, "trPr", "gridBefore") or "0")
        for cell in _outermost(row, "tc"):
            settings = child(cell, "tcPr")
            text = self._document.text_in(cell, self._part)
            if child(settings, "cellDel") is not None:
                self._document.output.note(TRACKED_CHANGES)
                text = ""
            for name, note in (("vMerge", MERGED_ABOVE), ("hMerge", MERGED_LEFT)):
                if child(settings, name) is not None and value(settings, name) != "restart":
                    text = text or note
            cells += [text, *[MERGED_LEFT] * (_count(value(settings, "gridSpan") or "1") - 1)]
        self._output.row(cells)

    def _runs(self, container: Element, paragraph: Properties) -> Iterator[Run]:
        for element in container:
            kind = name_of(element)
            if kind == "r":
                yield from self._run(element, paragraph)
            elif kind == "hyperlink":
                text = joined(self._runs(element, paragraph))
                address, anchor = self._part.address(element), attribute(element, "anchor")
                yield link(text, f"{address}#{anchor}" if address and anchor else address), PLAIN
            elif kind == "fldSimple":
                text = joined(self._runs(element, paragraph))
                yield link(text, field_address(attribute(element, "instr"))), PLAIN
            elif kind == "sdt" and child(element, "sdtPr", "showingPlcHdr") is not None:
                yield aside("Not filled in", joined(self._runs(element, paragraph))), PLAIN
            elif kind == "oMath":
                yield linear(element), PLAIN
            elif kind == "AlternateContent":
                yield from self._runs(element[0], paragraph)
            elif kind not in _DELETIONS and not kind.endswith("Pr"):
                yield from self._runs(element, paragraph)

    def _run(self, run: Element, paragraph: Properties) -> Iterator[Run]:
        properties = paragraph | self._document.styles.resolve(child(run, "rPr"))
        look = look_of(properties)
        for element in run:
            kind = name_of(element)
            if kind == "fldChar":
                yield self._follow_field(element), PLAIN
            elif self._fields and not self._fields[-1].has_result:
                if kind == "instrText":
                    self._fields[-1].instruction += element.text or ""
            elif kind == "t":
                text, font = element.text or "", properties.get("symbols")
                yield symbols(text, font) if font else text, look
            elif kind in _CHARACTERS:
                yield _CHARACTERS[kind], look
            elif kind == "sym":
                sign = chr(int(attribute(element, "char", "0"), 16))
                yield symbols(sign, attribute(element, "font")), look
            elif kind == "ruby":
                for base in children(element, "rubyBase"):
                    yield from self._runs(base, paragraph)
            elif kind != "rPr":
                yield self._insert(element), PLAIN

    def _insert(self, element: Element) -> str:
        """What stands in a run for a note, a comment or a drawing."""
        kind, document = name_of(element), self._document
        if kind in ("footnoteReference", "endnoteReference"):
            key = kind.removesuffix("Reference"), attribute(element, "id")
            return f"[^{document.notes.setdefault(key, len(document.notes) + 1)}]"
        if kind == "commentReference":
            text = document.comments.pop(attribute(element, "id"), "")
            return text and f" {text}"
        if kind == "AlternateContent":  # Its other branches say the same for older programs.
            return "".join(map(self._insert, element[0]))
        if kind == "object":
            return left_out("Embedded object")
        if kind not in ("drawing", "pict"):
            return ""
        boxes = [document.text_in(box, self._part) for box in _outermost(element, "txbxContent")]
        boxes += [attribute(art, "string") for art in descendants(element, "textpath")]
        if boxes:
            return "".join(f" {aside('Text box', text)} " for text in boxes if text)
        if next(descendants(element, "chart", "relIds"), None) is not None:
            self._graphics.append(element)  # A chart's table cannot stand inside a paragraph.
        elif next(descendants(element, "blip", "imagedata"), None) is not None:
            return left_out("Picture", drawing.description_of(element))
        return ""

    def _follow_field(self, mark: Element) -> str:
        kind = attribute(mark, "fldCharType")
        if kind == "begin":
            is_in_instruction = bool(self._fields) and not self._fields[-1].has_result
            self._fields.append(_Field())
            return "" if is_in_instruction else _form_value(child(mark, "ffData"))
        if not self._fields:
            return ""
        if kind == "separate":
            self._fields[-1].has_result = len(self._fields) == 1 or self._fields[-2].has_result
            return ""
        address = field_address(self._fields.pop().instruction)
        return address and f" ({address})"


def _form_value(form: Element | None) -> str:
    """The state of a form's check box or list, which has no text of its own."""
    if (box := child(form, "checkBox")) is not None:
        states = [*children(box, "checked"), *children(box, "default")]
        return "☒" if states and is_true(attribute(states[0], "val", "1")) else "☐"
    choices = child(form, "ddList")
    entries = [attribute(entry, "val") for entry in children(choices, "listEntry")]
    chosen = int(value(choices, "result") or value(choices, "default") or 0)
    return entries[chosen] if chosen < len(entries) else ""


def _outermost(container: Element, name: str) -> Iterator[Element]:
    for element in container:
        if name_of(element) == name:
            yield element
        else:
            yield from _outermost(element, name)


def _count(columns: str) -> int:
    if int(columns) > MOST_COLUMNS:
        raise Refused("too large")
    return int(columns)
