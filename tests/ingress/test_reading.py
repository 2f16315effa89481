"""A file's type comes from its bytes, and one that cannot be read says what to do."""

import pytest

from lastword_shared.decoding import decode
from lastword_shared.model.messages import File
from lastword_shared.platform.file_types import identify
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.settings import Limits
from tests.support.documents import OGG, PNG, archive, pdf

TABLE = "Name;Betrag\r\nMüller;12,50 €\r\n"
WEBM = b"\x1a\x45\xdf\xa3\0\x42\x82\x84webm"


def identified(data, name="file", label="application/octet-stream", is_voice=False):
    return identify(File(name, data, label), is_voice, Limits(document_chars=1000))


@pytest.mark.parametrize(
    ("data", "label", "mime"),
    [
        (PNG, "image/jpeg", "image/png"),
        (PNG, "text/plain", "image/png"),
        (pdf("Hi"), "text/plain", "application/pdf"),
        (OGG, "application/octet-stream", "audio/ogg"),
        (b"<html>Please log in</html>", "image/png", "text/plain"),
        (b"const a = 1", "video/mp2t", "text/plain"),
        *((start + b",age\n1,2", "text/csv", "text/csv") for start in (b"BMI", b"GIFT", b"ID3")),
    ],
)
def test_the_bytes_overrule_the_label(data, label, mime):
    assert identified(data, label=label) == mime


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_is_the_same_however_excel_saves_it(encoding):
    found = identified(TABLE.encode(encoding), "t.csv", "application/vnd.ms-excel")
    assert found == "text/csv"
    assert decode(TABLE.encode(encoding), "it") == "Name;Betrag\nMüller;12,50 €\n"


def test_a_voice_note_may_be_in_a_container_for_video():
    assert identified(WEBM, is_voice=True) == "video/webm"


@pytest.mark.parametrize(
    ("data", "name", "notice"),
    [
        (TABLE.encode("cp1252"), "t.csv", "line 2: not UTF-8.*Windows-1252.*save it"),
        (f"GIFT;{TABLE}".encode("cp1252"), "t.csv", "Windows-1252"),
        (TABLE.encode("utf-16-le"), "t.txt", "encoding UTF-8"),
        (archive("word/document.xml"), "file", "Word documents.*PDF"),
        (archive("other.xml"), "report.docx", "Word documents"),
        (b"{\\rtf1 Hello}", "file", "Word documents"),
        (archive("xl/workbook.xml"), "t.csv", "Excel workbooks.*CSV UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "old.xls", "Excel workbooks"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "a.jpg", "HEIC.*JPEG"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", "file", "videos.*screenshot"),
        (archive("a.txt"), "a.zip", "Unpack"),
        (bytes(50), "a.png", "damaged"),
        (b"", "a.txt", "empty"),
        (b"x" * 1001, "a.txt", "1,000 characters"),
    ],
)
def test_a_refusal_names_the_cause_and_the_cure(data, name, notice):
    with pytest.raises(Unreadable, match=notice):
        identified(data, name)
