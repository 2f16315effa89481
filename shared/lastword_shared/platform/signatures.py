"""Tells a file's format by its bytes.

`filetype` knows the first bytes of most formats. These say too little of a container, such as a ZIP
or an MP4, so this looks at what it holds.
"""

import io
import re
import zipfile

import filetype

PDF = "application/pdf"
HEIC = "image/heic"
ZIP = "application/zip"

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLS = "application/vnd.ms-excel"
ODT = "application/vnd.oasis.opendocument.text"
ODS = "application/vnd.oasis.opendocument.spreadsheet"
RTF = "application/rtf"
EML = "message/rfc822"

DOC = "application/msword"
PPT = "application/vnd.ms-powerpoint"
XLSB = "application/vnd.ms-excel.sheet.binary.macroenabled.12"
MSG = "application/vnd.ms-outlook"
IWORK = "application/vnd.apple.iwork"
LOCKED = "application/encrypted"

MOST_ZIP_ENTRIES = 20_000
"""A ZIP with more is taken for an archive, without the cost of listing it."""
_MAIN_PARTS = {
    DOCX: re.compile(r"word/document\w*\.xml"),
    XLSX: re.compile(r"xl/workbook\w*\.xml"),
    XLSB: re.compile(r"xl/workbook\.bin"),
    PPTX: re.compile(r"ppt/presentation\w*\.xml"),
    IWORK: re.compile(r"Index/Document\.iwa|([^/]+/)?Index\.zip|\.iwph"),
}

_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OLE_ENTRY_BYTES = 128
# A file also has the streams of what is embedded in it, so the order matters. Only a workbook
# names such a storage MBD.
_OLE_STREAMS = {
    "__substg1.0_": MSG,
    "PowerPoint Document\0": PPT,
    "MBD": XLS,
    "WordDocument\0": DOC,
    "Workbook\0": XLS,
    "WORKBOOK\0": XLS,
    "Book\0": XLS,
    "EncryptedPackage\0": LOCKED,
}

_PICTURE_BRANDS = {b"avif": "image/avif", b"avis": "image/avif"} | dict.fromkeys(
    (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"), HEIC
)
_STARTS = {b"#!AMR-WB\n": "audio/amr-wb", b"caff\0\1": "audio/x-caf", b"{\\rtf": RTF}
_HEAD_BYTES = 8192

_MAIL_HEAD = re.compile(rb"(?:\xef\xbb\xbf)?\s*+((?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)++)\s*+\S")
_MAIL_HEAD_BYTES = 200_000
_MAIL_HEADER = re.compile(rb"^([\w-]+):", re.MULTILINE)


def type_by_bytes(data: bytes) -> str:
    """It is empty for a format that has no signature, such as text."""
    if data.startswith(b"PK\x03\x04"):
        return _zip_type(data)
    if data.startswith(_OLE):
        return next((mime for name, mime in _OLE_STREAMS.items() if _has_stream(data, name)), "")
    if data[4:8] == b"ftyp" and (mime := _mp4_type(data)):
        return mime
    mime = next((mime for start, mime in _STARTS.items() if data.startswith(start)), "")
    match mime or filetype.guess_mime(data) or "":
        case "image/apng":
            return "image/png"
        case "video/webm" | "video/x-matroska" if _has_only_sound(data[:_HEAD_BYTES]):
            return "audio/webm"
        case "" if b"%PDF-" in data[:1024] and data[-1024:].rstrip().endswith(b"%%EOF"):
            return PDF  # Some servers put a blank line or a byte order mark before it.
        case found:
            return found


def mail_headers(data: bytes) -> set[bytes]:
    """The names of the headers, in lower case, if the file is headers and then a body."""
    head = _MAIL_HEAD.match(data, endpos=_MAIL_HEAD_BYTES)
    return set(_MAIL_HEADER.findall(head[1].lower())) if head else set()


def _zip_type(data: bytes) -> str:
    if data.count(b"PK\x01\x02") > MOST_ZIP_ENTRIES:
        return ZIP
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            names = zipped.namelist()
            stated = _stated_type(zipped) if "mimetype" in names else ""
    except Exception:  # A damaged file makes the library raise almost anything.
        return filetype.guess_mime(data) or ZIP
    parts = (mime for mime, part in _MAIN_PARTS.items() if any(map(part.fullmatch, names)))
    return stated or next(parts, ZIP)


def _stated_type(zipped: zipfile.ZipFile) -> str:
    """OpenDocument and EPUB have their type in an entry of its own."""
    entry = zipped.getinfo("mimetype")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return ""  # Any other is unpacked whole, however little of it is read.
    with zipped.open(entry) as file:
        stated = re.match(
            rb"application/(vnd\.oasis\.opendocument\.[a-z]+|epub\+zip)", file.read(99)
        )
    return stated[0].decode() if stated else ""


def _has_stream(data: bytes, name: str) -> bool:
    """Whether an entry of an OLE file's directory starts with this name."""
    starts = (found.start() for found in re.finditer(re.escape(name.encode("utf-16-le")), data))
    return any(start % _OLE_ENTRY_BYTES == 0 for start in starts)


def _mp4_type(data: bytes) -> str:
    """Phones give a recording the same brand as a video, so its tracks decide."""
    brands = data[8 : min(int.from_bytes(data[:4]), 256)]
    for start in range(0, len(brands), 4):
        if mime := _PICTURE_BRANDS.get(brands[start : start + 4]):
            return mime
    if re.search(rb"hdlr.{8}vide", data, re.DOTALL):
        return "video/mp4"
    return "audio/mp4" if re.search(rb"hdlr.{8}soun", data, re.DOTALL) else ""


def _has_only_sound(matroska: bytes) -> bool:
    """The name of each track's codec starts with A_ for audio, and with V_ for video."""
    return set(re.findall(rb"\x86[\x81-\xa0]([AV])_[A-Z]", matroska)) == {b"A"}
