"""The files of a message, as a model takes them: whole, as their text, or as a note."""

import base64
from collections.abc import Container
from dataclasses import replace

from lastword_producer.providers.history import paragraphs, quoted
from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.messages import File, Message
from lastword_shared.protocol.wording import as_data

IMAGE_TYPES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
PDF = "application/pdf"


def keep_files(message: Message, types: Container[str]) -> Message:
    """The message with its files of those types, and with words in place of the others."""
    if not message.files:
        return message
    kept = tuple(file for file in message.files if file.data and file.mime in types)
    words = (_in_words(file) for file in message.files if file not in kept)
    return replace(message, text=paragraphs(message.text, *words), files=kept)


def base64_of(file: File) -> str:
    return base64.b64encode(file.data).decode()


def data_url(file: File) -> str:
    return f"data:{file.mime};base64,{base64_of(file)}"


def _in_words(file: File) -> str:
    name = as_data(repr(file.name))
    if file.text.strip():
        return f"[The text of the attached file {name}:]\n{quoted(as_data(valid_text(file.text)))}"
    if file.mime.startswith("image/"):
        return "[An image was attached that you cannot see.]"
    return f"[The file {name} was attached, and you cannot read it.]"
