"""A PDF's text, page by page, with pictures of the pages whose text cannot be had."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import TYPE_CHECKING

import pypdfium2 as pdfium
from pypdfium2 import raw

from lastword_producer.agent.files.extract import REQUEST_BYTES, Extract, NotRead
from lastword_shared.decoding import valid_text
from .pdf_forms import FormDocument, entries_on, rows_of_a_flat_form, xfa_data

if TYPE_CHECKING:
    import pypdf

NATIVE_PAGES = 100
"""Anthropic refuses a PDF with more."""
SCANNED = "[This page is a scan or a picture, whose words are not in this text.]"

_STAMP_CHARACTERS, _CAPTION_CHARACTERS = 600, 100
"""A page with less text is a scan if pictures cover much of it, or else any notable part of it."""
_MUCH, _NOTABLE = 0.4, 0.05
_MARGIN = 0.12
"""A stamp may be of any length within this share of a page's edges."""
_OUTLINES = 1000
"""So many segments of paths are words that were turned into outlines, or a drawing."""
_PAGE_PIXELS, _PAGE_SIDE = 2_200_000, 2000
"""That is A4 at 150 dpi."""
_ANYWHERE = (-1e9, -1e9, 1e9, 1e9)
_TIDY = str.maketrans({"\r": None, "\0": None, "\x02": "-\n", "\ufffe": "-\n"})
"""PDFium marks a hyphen at the end of a line with either of the last two."""
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def read_pdf(data: bytes, most_pages: int, most_characters: int) -> Extract:
    document = _open(data)
    if len(document) > most_pages:
        raise NotRead("pages")
    texts, filled_in, scans = [], [], []
    for number, page in enumerate(document, 1):
        with closing(page):
            words = page.get_textpage()
            text = words.get_text_bounded(*_ANYWHERE)
            if is_right_to_left := _RIGHT_TO_LEFT.search(text):
                with suppress(Exception):  # A damaged file makes pypdf raise almost anything.
                    text = valid_text(_in_pypdf(data).pages[number - 1].extract_text()) or text
            text = text.translate(_TIDY).strip()
            entries = "\n".join(entries_on(page, words)).translate(_TIDY)
            if is_scan := _is_scan(page, words, len(text)):
                scans.append(number)
            if not is_right_to_left and (rows := "\n".join(rows_of_a_flat_form(text, words))):
                text += f"\n[On the page, these stand side by side:]\n{rows.translate(_TIDY)}"
        if (most_characters := most_characters - len(text) - len(entries)) < 0:
            raise NotRead("too long")
        if entries:
            filled_in.append(entries := f"[Filled in on page {number}:]\n{entries}")
        lines = "\n".join(filter(None, [SCANNED * is_scan, text, entries])) or "[No text.]"
        texts.append(f"[Page {number}]\n{lines}")
    if xml := xfa_data(document).translate(_TIDY):
        if len(xml) > most_characters:
            raise NotRead("too long")
        for each in texts, filled_in:
            each.append(f"[The values of this form, as XML:]\n{xml}")
    # Providers refuse an encrypted PDF, even one that opens without a password.
    is_encrypted = raw.FPDF_GetSecurityHandlerRevision(document) != -1
    return Extract(
        "\n\n".join(texts),
        len(document) <= NATIVE_PAGES and len(data) <= REQUEST_BYTES and not is_encrypted,
        "\n".join(filled_in),
        [f"page {number}" for number in scans],
        _pictures(document, scans),
    )


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        document = FormDocument(data)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise NotRead("password" if is_locked else "damage") from None
    document.init_forms()
    return document


@cache
def _in_pypdf(data: bytes) -> "pypdf.PdfReader":
    """It is far slower, but PDFium turns round some words and ligatures of Hebrew and Arabic."""
    import pypdf

    return pypdf.PdfReader(io.BytesIO(data))


def _is_scan(page: pdfium.PdfPage, words: pdfium.PdfTextPage, characters: int) -> bool:
    """A stamp or a page number does not make it a page of text. Recognised text (OCR) does."""
    left, bottom, right, top = page.get_bbox()
    across, down = _MARGIN * (right - left), _MARGIN * (top - bottom)
    body = words.get_text_bounded(left + across, bottom + down, right - across, top - down)
    if len(body) >= _STAMP_CHARACTERS:
        return False
    has_few_words = characters < _CAPTION_CHARACTERS
    share = _NOTABLE if has_few_words else _MUCH
    uncovered = share * math.prod(page.get_size()) if characters else 1
    segments, scales = 0, [1.0]
    for each in page.get_objects():
        if each.type == raw.FPDF_PAGEOBJ_PATH:
            segments += raw.FPDFPath_CountSegments(each)
        elif each.type in (raw.FPDF_PAGEOBJ_FORM, raw.FPDF_PAGEOBJ_IMAGE):
            # A picture is a unit square, which its matrix and those of its containers stretch.
            a, b, c, d, _, _ = each.get_matrix().get()
            scales[each.level + 1 :] = [scales[each.level] * abs(a * d - b * c)]
            uncovered -= scales[-1] * (each.type == raw.FPDF_PAGEOBJ_IMAGE)
        if uncovered <= 0 or (has_few_words and segments >= _OUTLINES):
            return True
    return False


def _pictures(document: pdfium.PdfDocument, numbers: Sequence[int]) -> Iterator[bytes]:
    for number in numbers:
        from .pictures import as_jpeg  # A PDF of text needs no Pillow.

        with closing(document[number - 1]) as page:
            size = page.get_size()
            scale = min(math.sqrt(_PAGE_PIXELS / math.prod(size)), (_PAGE_SIDE - 1) / max(size))
            yield as_jpeg(page.render(scale).to_pil())
