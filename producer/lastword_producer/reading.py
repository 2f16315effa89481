"""Which files can be read, and how each becomes text or a picture.

Ingress asks before it accepts a file, so that the sender learns at once of one that is no use. It
stores the bytes as they came, and the agent reads them again for the model.
"""

from lastword_shared.decoding import NotText, decode
from lastword_shared.protocol.messages import File
from lastword_shared.protocol.passages import Attachment
from lastword_shared.seam.inbound import Unreadable
from lastword_shared.settings import Limits

PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def cannot_read(kind: str) -> Unreadable:
    return Unreadable(f"I cannot read {kind}. Send me text, a photo or a text file.")


def check_kind(file: Attachment) -> None:
    """Raises `Unreadable` for a file that is not worth downloading."""
    if file.is_voice:
        raise cannot_read("voice messages")


def read_file(file: File, limits: Limits) -> str | File:
    """Its text, or a file that goes to the model as it is. Raises `Unreadable` for any other."""
    if file.mime in PICTURE_TYPES:
        return file
    try:
        text = decode(file.data, "I cannot read that file")
    except NotText as error:
        is_text = file.mime.startswith("text/")
        raise Unreadable(f"{error}.") if is_text else cannot_read("that kind of file") from None
    if "\0" in text:
        raise cannot_read("that kind of file")
    if len(text) > (most := limits.question_chars):
        raise Unreadable(f"That file is too long. Please send at most {most:,} characters.")
    return text
