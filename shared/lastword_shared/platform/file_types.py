"""What a file is by its bytes, whether it can be read or sent, and a safe name for it.

Ingress asks before it accepts a file, so that the sender learns at once of one that is no use. It
stores the bytes as they came, with their true type, and the agent reads them for the model.
"""

import mimetypes
import re

import filetype
import regex

from lastword_shared.decoding import NotText, decode
from lastword_shared.model.messages import File
from lastword_shared.settings import Limits
from .inbound import Unreadable

PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
PDF = "application/pdf"

UNKNOWN_TYPE = "application/octet-stream"

NAME_BYTES = 200
"""A name keeps this much of its end, which leaves room for a number on any disk."""
_UNSAFE_IN_A_NAME = regex.compile(r"[^\w\p{So} .()+-]")

# A container's type would have a mail program read the bytes as further headers and parts.
_MIME = re.compile(r"(?!multipart/|message/)[a-z]{1,20}/[a-z0-9.+-]{1,100}")

_ANYTHING = "Send me text, a photo, a PDF or a text file."
# The first entry with a word that is part of a file's type says what to do about that file.
_CURES = (
    (("msword", "wordprocessing", "opendocument.text", "rtf"), "Word documents", "a PDF or text"),
    (("ms-excel", "spreadsheet"), "Excel workbooks", "CSV UTF-8"),
    (("ms-powerpoint", "presentation"), "slide decks", "a PDF"),
    (("image/hei",), "HEIC pictures", "a JPEG"),
    (("image/",), "pictures in that format", "a JPEG or a PNG"),
)
_ARCHIVES = ("/zip", "/gzip", "x-tar", "x-rar", "x-7z", "x-bzip", "x-xz", "zstd")


def cannot_read(kind: str, cure: str = _ANYTHING) -> Unreadable:
    return Unreadable(f"I cannot read {kind}. {cure}")


def type_by_bytes(data: bytes) -> str:
    """It is empty for a format that has no signature, such as text."""
    mime: str = filetype.guess_mime(data) or ""
    return "image/png" if mime == "image/apng" else mime


def is_sound(mime: str) -> bool:
    return mime.startswith("audio/")


def identify(file: File, is_voice: bool, limits: Limits) -> str:
    """The file's true type. Raises `Unreadable`."""
    if not file.data:
        raise Unreadable("That file is empty. Please send it again.")
    mime = type_by_bytes(file.data)
    if is_voice:  # Some platforms record into a container that is also used for video.
        return mime or file.mime
    if mime == PDF:
        return mime
    if mime == "application/rtf":
        raise refusal(mime)
    # Text comes before the other signatures, which are so short that a table may begin with one.
    try:
        text = decode(file.data, "I cannot read that file")
    except NotText as error:
        is_media = mime in PICTURE_TYPES or is_sound(mime)
        if b"\0" not in file.data and (_named_type(file).startswith("text/") or not is_media):
            raise Unreadable(f"{error}.") from None
    else:
        if "\0" not in text:
            check_length(text, limits)
            return _text_type(file)
    if mime in PICTURE_TYPES or is_sound(mime):
        return mime
    # Office files are archives, and do not always say so in their first bytes.
    raise refusal(_named_type(file) if mime in ("", "application/zip") else mime)


def check_length(text: str, limits: Limits) -> None:
    if len(text) > (most := limits.document_chars):
        raise Unreadable(f"That file is too long. Please send at most {most:,} characters of it.")


def refusal(mime: str) -> Unreadable:
    """Why a file of this type cannot be read, and what to send in its place."""
    if mime in (*PICTURE_TYPES, PDF) or is_sound(mime):
        return cannot_read("that file, which seems to be damaged", "Please send it again.")
    if mime.startswith("text/"):
        cure = "Save it as plain text with the encoding UTF-8."
        return cannot_read("that file, which has NUL bytes in its text", cure)
    if mime.startswith("video/"):
        return cannot_read("videos", "Send me a screenshot, or tell me what it shows.")
    if any(word in mime for word in _ARCHIVES):
        return cannot_read("archives", "Unpack it, and send me the files.")
    for words, kind, better in _CURES:
        if any(word in mime for word in words):
            return cannot_read(kind, f"Save it as {better}, and send me that.")
    return cannot_read("that kind of file")


def _named_type(file: File) -> str:
    """Python itself knows no type for these names, and a slim image has no list of types."""
    office = {"docx": "application/msword", "xlsx": "application/vnd.ms-excel"}
    suffix = file.name.rpartition(".")[2].lower()
    return office.get(suffix) or mimetypes.guess_type(file.name)[0] or file.mime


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
    return mime if _MIME.fullmatch(mime) else "application/octet-stream"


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
    found = type_by_bytes(file.data) if isinstance(file.data, bytes | bytearray) else ""
    if found in PICTURE_TYPES and b"\0" in file.data:
        return found
    given = str(file.mime).partition(";")[0].strip()
    if given != UNKNOWN_TYPE and re.fullmatch(r"[\w.+-]+/[\w.+-]+", given, re.ASCII):
        return given
    return mimetypes.guess_type(safe_name(file))[0] or UNKNOWN_TYPE
