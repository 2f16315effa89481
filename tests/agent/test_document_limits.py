"""A document that cannot be read whole is refused, with the cause."""

import struct
import subprocess
import sys
import zipfile
from functools import cache

import pytest
from pptx import Presentation

from lastword_producer.agent.files.office import KINDS
from lastword_producer.agent.files.office.docx import MOST_ELEMENTS, PART_BYTES
from tests.support.office_files import (
    docx,
    edited,
    ods,
    ods_cell,
    odt,
    paragraph,
    parts_of,
    read,
    refusal,
    saved,
    xls,
    xlsx,
    zipped,
)

PACKAGES = ("docx", "xlsx", "pptx", "odt", "ods")


def _deck(text):
    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = text
    return saved(deck)


WRITERS = {
    "docx": lambda text: docx(paragraph(text)),
    "xlsx": lambda text: xlsx(lambda _, sheet: sheet.write(0, 0, text)),
    "xls": lambda text: xls(lambda _, sheet: sheet.write(0, 0, text)),
    "pptx": _deck,
    "odt": lambda text: odt(f"<text:p>{text}</text:p>"),
    "ods": lambda text: ods(ods_cell(text)),
    "rtf": lambda text: rb"{\rtf1 %s}" % text.encode(),
    "eml": lambda text: b"Subject: Offer\n\n" + text.encode(),
}


@cache
def sample(kind):
    return WRITERS[kind]("Ten crates")


@pytest.mark.parametrize("kind", KINDS)
def test_a_text_may_be_as_long_as_the_limit_and_no_longer(kind):
    text = read(sample(kind), kind)
    assert "Ten crates" in text
    assert read(sample(kind), kind, len(text)) == text
    assert refusal(sample(kind), kind, len(text) - 1) == "too long"


def test_a_workbook_stops_at_the_limit_and_never_comes_to_later_damage():
    data = xlsx(lambda _, sheet: sheet.write_column(0, 0, range(10_000)))
    assert refusal(edited(data, ("</sheetData>", "<broken")), "xlsx", 100) == "too long"


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_without_text_is_empty(kind):
    assert refusal(b"" if kind == "eml" else WRITERS[kind](""), kind) == "empty"


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_or_of_another_kind_is_damaged(kind):
    assert refusal(b"Dear all,\nten crates", kind) == "damage"
    if kind != "eml":
        assert refusal(sample(kind)[: len(sample(kind)) // 3], kind) == "damage"


def test_a_part_that_ends_early_is_damage_and_not_a_shorter_text():
    assert refusal(edited(sample("docx"), ("</w:body></w:document>", "")), "docx") == "damage"


@pytest.mark.parametrize("kind", ["docx", "xlsx", "xls", "pptx"])
def test_an_office_file_with_a_password_is_refused_for_that(kind):
    wrapper = (
        bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504) + "EncryptedPackage".encode("utf-16-le")
    )
    assert refusal(wrapper, kind) == "password"


def test_an_opendocument_file_with_a_password_is_refused_for_that():
    locked = "<manifest:encryption-data/>"
    assert refusal(odt("", manifest=locked), "odt") == "password"
    assert refusal(ods(manifest=locked), "ods") == "password"


@pytest.mark.parametrize("kind", PACKAGES)
def test_a_zip_bomb_is_refused_by_the_size_that_it_declares(kind):
    data = bytearray(sample(kind))
    entry = data.find(b"PK\x01\x02")
    while entry >= 0:
        struct.pack_into("<I", data, entry + 24, 2**31)
        entry = data.find(b"PK\x01\x02", entry + 1)
    assert refusal(bytes(data), kind) == "too large"


def test_a_docx_that_would_fill_the_memory_is_too_large():
    assert refusal(docx(" " * PART_BYTES), "docx") == "too large"
    assert refusal(docx(paragraph("<w:tab/>" * MOST_ELEMENTS)), "docx") == "too large"


def test_a_part_in_a_compression_that_unpacks_without_bounds_is_not_opened(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.docx", "w", zipfile.ZIP_BZIP2) as archive:
        for name, part in parts_of(sample("docx")).items():
            archive.writestr(name, part)
    assert refusal(path.read_bytes(), "docx") == "damage"


@pytest.mark.parametrize("kind", PACKAGES)
@pytest.mark.parametrize("is_external", [False, True])
def test_xml_entities_are_never_expanded(kind, is_external, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    source = f'SYSTEM "{secret.as_uri()}"' if is_external else '"secret"'
    parts = parts_of(sample(kind))
    for name, part in parts.items():
        if b"Ten crates" in part:
            xml = part.rpartition(b"?>")[2].replace(b"Ten crates", b"Ten &e;")
            parts[name] = f"<!DOCTYPE x [<!ENTITY e {source}>]>".encode() + xml
    assert refusal(zipped(parts), kind) == "damage"


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("rtf", rb"{\rtf1" + b"{" * 1000),
        ("docx", docx("<w:sdt>" * 1000 + "</w:sdt>" * 1000)),
        (
            "eml",
            b"Subject: a\nContent-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 1001,
        ),
        ("eml", b"Subject: a\nContent-Type: text/html\n\n" + b"<b>" * 3000 + b"end"),
    ],
    ids=["rtf", "docx", "parts", "html"],
)
def test_endless_nesting_or_parts_are_too_large(kind, data):
    assert refusal(data, kind) == "too large"


def test_the_text_holds_no_control_character_and_no_half_of_a_pair():
    assert read(rb"{\rtf1 a\'00\'1bb\u-10179?}", "rtf") == "ab\ufffd"


def test_no_library_is_imported_before_a_file_needs_it():
    program = "import sys, lastword_producer.agent.files.office; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"lxml", "mammoth", "openpyxl", "pptx", "xlrd", "striprtf"} & set(modules)
