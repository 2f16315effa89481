"""Which form of a file a model gets: the file itself, or its text and the pictures of its pages."""

from collections.abc import Container, Sequence
from dataclasses import replace

from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.model.model_text import as_data
from lastword_shared.text.fences import code_block
from .history import keep_files, paragraphs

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
    kept = keep_files(replace(message, files=tuple(files)), types)
    return replace(kept, text=paragraphs(kept.text, *words))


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
