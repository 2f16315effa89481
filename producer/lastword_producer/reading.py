"""What a file is, by its bytes, and whether it can be read.

Ingress asks before it accepts a file, so that the sender learns at once of one that is no use. It
stores the bytes as they came, with their true type, and the agent reads them for the model.
"""

import mimetypes

import filetype

from lastword_shared.decoding import NotText, decode
from lastword_shared.protocol.messages import File
from lastword_shared.seam.inbound import Unreadable
from lastword_shared.settings import Limits

PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
PDF = "application/pdf"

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


def identify(file: File, is_voice: bool, limits: Limits) -> tuple[str, str]:
    """The file's true type and, for a text file, its text. Raises `Unreadable`."""
    if not file.data:
        raise Unreadable("That file is empty. Please send it again.")
    mime = type_by_bytes(file.data)
    if is_voice:  # Some platforms record into a container that is also used for video.
        return mime or file.mime, ""
    if mime == PDF:
        return mime, ""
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
            return _text_type(file), text
    if mime in PICTURE_TYPES or is_sound(mime):
        return mime, ""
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
