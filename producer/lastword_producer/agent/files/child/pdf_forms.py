"""What people have filled in on a PDF: its fields' values, text typed onto a page, and comments.

None of that is part of a page's text. A field's own name is often just `Text7`, so each entry also
gets the words that are printed beside it.
"""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from lastword_shared.decoding import valid_text

_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_REACH, _LINE = 450, 14
"""A label is within so many points to the side of its field, or within a line above it."""
_LABEL_CHARACTERS = 120
_TYPED = {
    raw.FPDF_ANNOT_FREETEXT: "typed onto the page",
    raw.FPDF_ANNOT_TEXT: "comment",
    raw.FPDF_ANNOT_HIGHLIGHT: "comment",
    raw.FPDF_ANNOT_UNDERLINE: "comment",
    raw.FPDF_ANNOT_STRIKEOUT: "comment on what is struck out",
    raw.FPDF_ANNOT_CARET: "to be inserted",
}
_BLANK = re.compile(r"_{3,}|\.{4,}")
_BARE_LABELS = re.compile(r"(?:[:\uff1a]|___|\.{4}) ?\n.*(?:[:\uff1a]|___|\.{4}) ?$", re.MULTILINE)
"""Two lines in a row that end where a value would follow."""


class FormDocument(pdfium.PdfDocument):  # type: ignore[misc]
    """Merging or splitting a PDF often loses its list of fields, though its pages keep them.
    PDFium finds those too, but `init_forms` does not ask it to unless there is a form."""

    def get_formtype(self) -> int:
        return int(super().get_formtype() or raw.FORMTYPE_ACRO_FORM)


class _Rect(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def is_level_with(self, other: "_Rect") -> bool:
        return other.bottom < (self.bottom + self.top) / 2 < other.top


class _Entry(NamedTuple):
    rect: _Rect
    value: str
    source: str
    is_box: bool = False


def entries_on(page: pdfium.PdfPage, words: pdfium.PdfTextPage) -> Iterator[str]:
    """A line for each, from the top of the page, such as `Surname (field last_name): Berg`."""
    entries = sorted(_entries(page), key=lambda each: (-round(each.rect.top / 4), each.rect.left))
    rects = [entry.rect for entry in entries]
    for entry in entries:
        yield f"{_label(entry, rects, words)} ({entry.source}): {entry.value}".lstrip()


def rows_of_a_flat_form(text: str, words: pdfium.PdfTextPage) -> Iterator[str]:
    """A form that was flattened or printed has its values in its text, but after all its labels.
    This gives each row whose words are apart in `text`, from the top of the page."""
    if not _BARE_LABELS.search(text):
        return
    rows: list[list[tuple[_Rect, str]]] = []
    for rect, word in sorted(_upright_words(words), key=lambda each: -each[0].top):
        if not (rows and rect.is_level_with(rows[-1][0][0])):
            rows.append([])
        rows[-1].append((rect, word))
    in_order = "".join(_BLANK.sub("", text).split())
    for row in rows:
        line = valid_text(" ".join(word for _, word in sorted(row)))
        if line.replace(" ", "") not in in_order:
            yield line


def xfa_data(document: pdfium.PdfDocument) -> str:
    """A dynamic form has no fields on its pages, which only ask for Adobe's reader."""
    if document.get_formtype() != raw.FORMTYPE_XFA_FULL:
        return ""
    for index in range(raw.FPDF_GetXFAPacketCount(document)):
        name, length = ctypes.create_string_buffer(16), ctypes.c_ulong()
        raw.FPDF_GetXFAPacketName(document, index, name, len(name))
        if name.value == b"datasets":
            raw.FPDF_GetXFAPacketContent(document, index, None, 0, length)
            xml = ctypes.create_string_buffer(length.value)
            raw.FPDF_GetXFAPacketContent(document, index, xml, len(xml), length)
            return xml.raw.decode(errors="replace").strip()
    return ""


def _upright_words(words: pdfium.PdfTextPage) -> Iterator[tuple[_Rect, str]]:
    """Each comes with the place of its first letter."""
    letters = "".join(chr(raw.FPDFText_GetUnicode(words, n)) for n in range(words.count_chars()))
    for word in re.finditer(r"\S+", _BLANK.sub(lambda blank: " " * len(blank[0]), letters)):
        if not raw.FPDFText_GetCharAngle(words, word.start()):
            yield _Rect(*words.get_charbox(word.start(), loose=True)), word[0]


def _entries(page: pdfium.PdfPage) -> Iterator[_Entry]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET and page.formenv:
            yield from _field(page.formenv, annotation)
        elif kind in _TYPED and (
            typed := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield _Entry(_rect(annotation), typed, _TYPED[kind])
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, widget: Any) -> Iterator[_Entry]:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in _BOXES:
        value = "checked" if raw.FPDFAnnot_IsChecked(form, widget) else "not checked"
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += f", option {_string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)}"
    elif kind in _CHOICES:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = (n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n))
        labels = (_string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
        value = "; ".join(labels) or value
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD:
        return
    yield _Entry(_rect(widget), value or "[empty]", f"field {name}".rstrip(), kind in _BOXES)


def _label(entry: _Entry, others: list[_Rect], words: pdfium.PdfTextPage) -> str:
    """The words up to the next field on its left, or else above it. A box has them on its right,
    unless those on its left are closer."""
    left, bottom, right, top = rect = entry.rect
    level = [other for other in others if rect.is_level_with(other) and other != rect]
    start = max([left - _REACH, *(other.right for other in level if other.left < left)])
    end = min([right + _REACH, *(other.left for other in level if other.left > left)])
    inset = min((top - bottom) / 4, 4)  # The lines above and below reach into a tight field.
    line = max(bottom, top - 1.5 * _LINE) + inset, top - inset

    def between(start: float, end: float, line: tuple[float, float] = line) -> str:
        return " ".join(words.get_text_bounded(start, line[0], end, line[1]).split())

    before = between(start, left)[-_LABEL_CHARACTERS:]
    if not entry.is_box:
        above = between(left, right, (top, top + _LINE))[:_LABEL_CHARACTERS]
        return (before or above).rstrip(" :._")
    after = between(right, end)[:_LABEL_CHARACTERS]
    for reach in range(2, _REACH if before and after else 0, 2):
        if between(right, right + reach):
            break
        if between(left - reach, left):
            return before.rstrip(" :._")
    return (after or before).rstrip(" :._")


def _rect(annotation: Any) -> _Rect:
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rect)
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return _Rect(left, bottom, right, top)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium first tells the length of a string, and then fills a buffer with it in UTF-16."""
    buffer = ctypes.create_string_buffer(length := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), length)
    text = buffer.raw[:-2].decode("utf-16-le", "replace")
    return " / ".join(filter(None, map(str.strip, text.splitlines())))
