"""A file's type comes from its bytes, and one that cannot be read says what to do."""

import pytest

from lastword_shared.decoding import decode
from lastword_shared.model.messages import File
from lastword_shared.platform.file_types import OFFICE_KINDS, identify
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.settings import Limits
from tests.support.documents import OGG, PNG, archive, mp4, ole, pdf

TABLE = "Name;Betrag\r\nMüller;12,50 €\r\n"
WEBM = b"\x1a\x45\xdf\xa3\0\x42\x82\x84webm"
ODF = "application/vnd.oasis.opendocument."
NOTE = b"From: Ann\r\nSubject: Lunch,\r\n today\r\n\r\nAt noon?"


def identified(data, name="file", label="application/octet-stream", is_voice=False):
    return identify(File(name, data, label), is_voice, Limits(document_chars=1000))


@pytest.mark.parametrize(
    ("data", "label", "mime"),
    [
        (PNG, "image/jpeg", "image/png"),
        (PNG, "text/plain", "image/png"),
        (pdf("Hi"), "text/plain", "application/pdf"),
        (b"\r\n" + pdf("Hi"), "text/html", "application/pdf"),
        (b"A PDF starts with %PDF-1.4", "application/pdf", "text/plain"),
        (b"<html><table><tr><td>1</table></html>", "application/vnd.ms-excel", "text/plain"),
        (NOTE, "text/plain", "text/plain"),
        (b"Message-Id: <1@a>\nX-Spam: yes\n" + NOTE, "text/plain", "text/plain"),
        (b"from: Ann\nreceived: 3\nitems:\n- one\n", "application/yaml", "text/plain"),
        (bytes.fromhex("3026b2758e66cf11a6d900aa"), "audio/x-ms-wma", "audio/x-ms-wma"),
        (b"II*\0\x08\0\0\0\0\0\0", "image/jpeg", "image/tiff"),
        (mp4(b"heix"), "image/jpeg", "image/heic"),
        (mp4(b"avif"), "image/heic", "image/avif"),
        *((mp4(brand, b"soun"), "video/mp4", "audio/mp4") for brand in (b"mp42", b"3gp4", b"qt  ")),
        (WEBM + b"\x86\x86A_OPUS", "video/webm", "audio/webm"),
        (b"#!AMR-WB\n\x04\x10\0", "", "audio/amr-wb"),
        (b"\xff\xfa\x90\0", "audio/mpeg", "audio/mpeg"),
        (OGG, "application/octet-stream", "audio/ogg"),
        (b"<html>Please log in</html>", "image/png", "text/plain"),
        (b"const a = 1", "video/mp2t", "text/plain"),
        *((start + b",age\n1,2", "text/csv", "text/csv") for start in (b"BMI", b"GIFT", b"ID3")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_bytes_overrule_the_label(data, label, mime):
    assert identified(data, label=label) == mime


@pytest.mark.parametrize(
    ("data", "name", "kind"),
    [
        (archive(*"abcdef", "word/document2.xml"), "scan.pdf", "docx"),
        (archive("xl/vbaProject.bin", "xl/workbook.xml"), "t.csv", "xlsx"),
        (archive("ppt/embeddings/xl/workbook.xml", "ppt/presentation.xml"), "a.zip", "pptx"),
        (archive(mimetype=f"{ODF}text-template"), "file", "odt"),
        (archive(mimetype=f"{ODF}spreadsheet"), "t.xlsx", "ods"),
        (ole("Workbook"), "t.xlsx", "xls"),
        (ole("MBD0012", "WordDocument", "Workbook"), "file", "xls"),
        (b"{\\rtf1 M\xfcller}", "letter.doc", "rtf"),
        (NOTE, "lunch.EML", "eml"),
        (b"\xef\xbb\xbfMessage-Id: <1@a>\n" + NOTE + b"\xfc", "file", "eml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_is_known_by_what_it_holds(data, name, kind):
    assert OFFICE_KINDS[identified(data, name)] == kind


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_is_the_same_however_excel_saves_it(encoding):
    found = identified(TABLE.encode(encoding), "t.csv", "application/vnd.ms-excel")
    assert found == "text/csv"
    assert decode(TABLE.encode(encoding), "it") == "Name;Betrag\nMüller;12,50 €\n"


def test_a_voice_note_may_be_in_a_container_for_video():
    assert identified(WEBM, is_voice=True) == "video/webm"


ODF = "application/vnd.oasis.opendocument."
NOTE = b"From: Ann\r\nSubject: Lunch,\r\n today\r\n\r\nAt noon?"


@pytest.mark.parametrize(
    ("data", "name", "notice"),
    [
        (TABLE.encode("cp1252"), "t.csv", "line 2: not UTF-8.*Windows-1252.*save it"),
        (f"GIFT;{TABLE}".encode("cp1252"), "t.csv", "Windows-1252"),
        (TABLE.encode("utf-16-le"), "t.txt", "encoding UTF-8"),
        (archive("other.xml"), "report.docx", "damaged"),
        (ole(), "old.xls", "damaged"),
        (ole("EncryptionInfo", "EncryptedPackage"), "pay.xlsx", "password"),
        (ole("ObjectPool", "Workbook", "WordDocument"), "a.docx", "Word 97.*DOCX or PDF"),
        (ole("PowerPoint Document"), "file", "PowerPoint 97.*PPTX"),
        (ole("__substg1.0_0037001F"), "file", "Outlook.*EML"),
        (archive("Index/Document.iwa"), "file", "Pages.*DOCX"),
        (archive("xl/workbook.bin"), "file", "XLSB.*XLSX"),
        (archive(mimetype=f"{ODF}presentation"), "file", "ODP.*PPTX"),
        (b"II*\0\x08\0\0\0\0\0\0", "IMG_1.DNG", "that format.*JPEG"),
        (b"8BPS\0\1\xff", "a.png", "that format.*JPEG"),
        (mp4(b"mp42", b"soun", b"vide"), "a.m4a", "videos"),
        (WEBM + b"\x86\x86A_OPUS\x86\x85V_VP8", "a.weba", "videos"),
        (b"\0\xff", "file", "that kind of file"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", "file", "videos.*screenshot"),
        (archive("a.txt"), "file", "Unpack"),
        (bytes(50), "a.png", "damaged"),
        (b"", "a.txt", "empty"),
        (b"x" * 1001, "a.txt", "1,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause_and_the_cure(data, name, notice):
    with pytest.raises(Unreadable, match=notice):
        identified(data, name)
