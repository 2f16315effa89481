"""Which form of a file a model gets: the file itself, or its text and the pictures of its pages."""

import base64
from collections.abc import Container, Sequence
from dataclasses import replace

from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.model.model_text import as_data
from lastword_shared.text.fences import code_block

_NAMED_PAGES = 30


def fit_files(message: ModelMessage, types: Container[str]) -> ModelMessage:
    """The message with files of those types alone, and with words on what is shown and what not."""
    if not message.files:
        return message
    files, words = [], []
    for file in message.files:
        name, goes_whole = as_data(repr(file.name)), file.data and file.mime in types
        if file.note and (goes_whole or not file.text):
            words.append(f"[About the attached file {name}:]\n{code_block(as_data(file.note))}")
        if goes_whole or file.text or not file.pages:
            files.append(file)
        if file.pages and not goes_whole:
            shown = [page for page in file.shown_pages if page.mime in types]
            files += [replace(page, name=f"{file.name}, {page.name}") for page in shown]
            words.append(_about_pages(name, shown, file.pages[len(shown) :]))
    kept = _keep_files(replace(message, files=tuple(files)), types)
    return replace(kept, text=paragraphs(kept.text, *words))


def base64_of(file: File) -> str:
    return base64.b64encode(file.data).decode()


def data_url(file: File) -> str:
    return f"data:{file.mime};base64,{base64_of(file)}"


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _keep_files(message: ModelMessage, types: Container[str]) -> ModelMessage:
    """The message with its files of those types, and with words in place of the others."""
    if not message.files:
        return message
    kept = tuple(file for file in message.files if file.data and file.mime in types)
    words = (_in_words(file) for file in message.files if file not in kept)
    return replace(message, text=paragraphs(message.text, *words), files=kept)


def _in_words(file: File) -> str:
    name = as_data(repr(file.name))
    if file.text.strip():
        return (
            f"[The text of the attached file {name}:]\n{code_block(as_data(valid_text(file.text)))}"
        )
    if file.mime.startswith("image/"):
        return "[An image was attached that you cannot see.]"
    return f"[The file {name} was attached, and you cannot read it.]"


def _about_pages(name: str, shown: Sequence[File], unseen: Sequence[File]) -> str:
    sentences = []
    if shown:
        sentences.append(f"These are attached as pictures of {name}, in order: {_listed(shown)}.")
    if unseen:
        sentences.append(
            f"You cannot see these scans or pictures of {name}: {_listed(unseen)}. "
            "Say so, and do not guess what they hold."
        )
    if any(page.data for page in unseen):
        sentences.append("Ask for the text, or for a copy with recognised text (OCR).")
    return f"[{' '.join(sentences)}]"


def _listed(pages: Sequence[File]) -> str:
    names, more = [page.name for page in pages[:_NAMED_PAGES]], len(pages) - _NAMED_PAGES
    return ", ".join(names) + (f" and {more} more" if more > 0 else "")
