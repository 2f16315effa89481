"""What a file is by its bytes, whether it can be read or sent, and a safe name for it.

Ingress asks before it accepts a file, so that the sender learns at once of one that is no use. It
stores the bytes as they came, with their true type, and the agent reads them for the model.
"""

import mimetypes
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import regex

from lastword_shared.decoding import NotText, decode
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.settings import Limits
from . import signatures
from .inbound import Unreadable
from .signatures import mail_headers, type_by_bytes

PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
"""Models take these."""
READABLE_PICTURES = (*PICTURE_TYPES, signatures.HEIC, "image/avif", "image/tiff", "image/bmp")
PDF = signatures.PDF
OFFICE_KINDS = {
    signatures.DOCX: "docx",
    signatures.XLSX: "xlsx",
    signatures.XLS: "xls",
    signatures.PPTX: "pptx",
    signatures.ODT: "odt",
    signatures.ODS: "ods",
    signatures.RTF: "rtf",
    signatures.EML: "eml",
}

UNKNOWN_TYPE = "application/octet-stream"

NAME_BYTES = 200
"""A name keeps this much of its end, which leaves room for a number on any disk."""
_UNSAFE_IN_A_NAME = regex.compile(r"[^\w\p{So} .()+-]")

# A container's type would have a mail program read the bytes as further headers and parts.
_MIME = re.compile(r"(?!multipart/|message/)[a-z]{1,20}/[a-z0-9.+-]{1,100}")

_ARCHIVES = ("/zip", "/gzip", "x-tar", "x-rar", "x-7z", "x-bzip", "x-xz", "zstd")
_OTHER_FORMATS = {
    signatures.DOC: ("Word 97-2003 (.doc)", "DOCX", "PDF"),
    signatures.PPT: ("PowerPoint 97-2003 (.ppt)", "PPTX", "PDF"),
    signatures.XLSB: ("XLSB", "XLSX", "CSV UTF-8"),
    signatures.MSG: ("Outlook (.msg)", "EML", "PDF"),
    signatures.IWORK: ("Pages/Numbers/Keynote", "DOCX", "XLSX", "PPTX", "PDF"),
    "application/vnd.oasis.opendocument.presentation": ("ODP", "PPTX", "PDF"),
    "application/vnd.oasis.opendocument.graphics": ("ODG", "PDF"),
    "application/epub+zip": ("EPUB", "PDF"),
}
"""The name of each, and then the formats to save it in."""

_RAW_PHOTO = "image/x-dcraw"
# Python itself knows no type for these names, and a slim image has no list of types.
_SUFFIXES = {
    **{kind: mime for mime, kind in OFFICE_KINDS.items()},
    **dict.fromkeys(("pages", "numbers"), signatures.IWORK),
    **dict.fromkeys(("dng", "nef", "arw", "cr3"), _RAW_PHOTO),
    "heic": signatures.HEIC,
}


def is_sound(mime: str) -> bool:
    return mime.startswith("audio/")


def identify(file: File, is_voice: bool, limits: Limits) -> str:
    """The file's true type. Raises `Unreadable`."""
    if not file.data:
        raise Unreadable(Notice("files.empty"))
    mime, named = type_by_bytes(file.data), _named_type(file)
    if is_voice:  # Some platforms record into a container that is also used for video.
        return mime or file.mime
    if _is_mail(file.data, named):
        return signatures.EML
    if mime == PDF or mime in OFFICE_KINDS:
        return mime
    is_media = mime in READABLE_PICTURES or is_sound(mime)
    may_be_text = b"\0" not in file.data or file.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    # Text comes before the other signatures, which are so short that a table may begin with one.
    try:
        if may_be_text and "\0" not in (text := decode(file.data, "the file")):
            check_length(text, limits)
            return _text_type(file)
    except NotText:
        if b"\0" not in file.data and (named.startswith("text/") or not is_media):
            raise Unreadable(Notice("files.not_utf8", line=_first_bad_line(file.data))) from None
    if mime == "image/tiff" and named == _RAW_PHOTO:  # Only its thumbnail could be read.
        raise refusal(named)
    if is_media:
        return mime
    # A transcriber knows more formats than we do, and a WMA has the signature of a WMV.
    if mime in ("", "video/x-ms-wmv") and is_sound(file.mime):
        return file.mime
    is_a_broken_document = mime == signatures.ZIP and named in (*OFFICE_KINDS, *_OTHER_FORMATS)
    raise refusal(named if is_a_broken_document or not mime else mime)


def check_length(text: str, limits: Limits) -> None:
    if len(text) > limits.document_chars:
        raise Unreadable(Notice("files.too_long", most=limits.document_chars))


def refusal(mime: str) -> Unreadable:
    """Why a file of this type cannot be read, and what to send in its place."""
    if mime in (*READABLE_PICTURES, PDF, *OFFICE_KINDS) or is_sound(mime):
        return Unreadable(Notice("files.damaged"))
    if mime == signatures.LOCKED:
        return Unreadable(Notice("files.locked"))
    if mime in _OTHER_FORMATS:
        name, *better = _OTHER_FORMATS[mime]
        return Unreadable(Notice("files.other_format", format=name, better=better))
    if any(word in mime for word in _ARCHIVES):
        return Unreadable(Notice("files.archive"))
    match mime.partition("/")[0]:
        case "text":
            return Unreadable(Notice("files.nul_bytes"))
        case "video":
            return Unreadable(Notice("files.video"))
        case "image":
            return Unreadable(Notice("files.other_picture"))
    return Unreadable(Notice("files.unknown_kind"))


def _first_bad_line(data: bytes) -> int:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return data.count(b"\n", 0, error.start) + 1
    return 1


def _is_mail(data: bytes, named: str) -> bool:
    """A note may begin with From and Subject too, so it takes a name or a header of a machine's.
    What is saved as text stays text, since reading it as a mail would drop most of its headers."""
    if named.startswith("text/"):
        return False
    headers = mail_headers(data)
    is_from_a_program = bool(headers & {b"mime-version", b"message-id"})
    return bool(headers & {b"from", b"subject"}) and (is_from_a_program or named == signatures.EML)


def _named_type(file: File) -> str:
    suffix = file.name.rpartition(".")[2].lower()
    return _SUFFIXES.get(suffix) or mimetypes.guess_type(file.name)[0] or file.mime


def _text_type(file: File) -> str:
    """Bytes do not tell a table from prose, so the name does."""
    types = mimetypes.guess_type(file.name)[0] or "", file.mime
    return next((mime for mime in types if mime.startswith("text/")), "text/plain")


def safe_name(file: File) -> str:
    """The last part of a file's name, fit for a header, a data URL, a command and a disk."""
    last = re.split(r"[/\\]", str(file.name))[-1]
    plain = _UNSAFE_IN_A_NAME.sub("_", "".join(filter(str.isprintable, last)))
    return plain.encode()[-NAME_BYTES:].decode(errors="ignore").strip(".- ") or "file"


def safe_mime(file: File) -> str:
    mime = file.mime.partition(";")[0].strip().lower()
    return mime if _MIME.fullmatch(mime) else UNKNOWN_TYPE


def why_unsendable(file: File, limits: Limits) -> str | None:
    """What keeps a file that a tool or a program gives from being sent, if anything."""
    if not isinstance(file.data, bytes | bytearray):
        return "its data must be bytes"
    if not file.data:
        return "it is empty"
    if len(file.data) > limits.file_bytes:
        return f"it has {len(file.data):,} bytes, and the limit is {limits.file_bytes:,}"
    return None


def true_mime(file: File) -> str:
    """The type of a file that a tool or a program gives."""
    # A provider refuses a picture whose bytes are not of the type that it is said to have.
    start = bytes(file.data[:64]) if isinstance(file.data, bytes | bytearray) else b""
    found = type_by_bytes(start)
    if found in PICTURE_TYPES and b"\0" in file.data:
        return found
    given = str(file.mime).partition(";")[0].strip()
    if given != UNKNOWN_TYPE and re.fullmatch(r"[\w.+-]+/[\w.+-]+", given, re.ASCII):
        return given
    return mimetypes.guess_type(safe_name(file))[0] or UNKNOWN_TYPE
