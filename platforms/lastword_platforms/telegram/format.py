"""Rich messages: Markdown that Telegram parses, HTML included, and whose images it fetches."""

import re
from collections.abc import Iterator
from itertools import groupby

from markdown_it import MarkdownIt

from lastword_shared.text.body import Layout, utf8_length

_MAX_BYTES = 32_000
_MAX_LINES = 240
"""Telegram takes 500 blocks, and a line of a list makes two."""

# Telegram also reads $maths$, ==marks== and ||spoilers||, where a model means the characters.
_ESCAPES = {"<": "&lt;", "![": r"\![", "$": r"\$", "==": r"\=\=", " || ": r" \|\| "}
_SIGN = re.compile("|".join(map(re.escape, _ESCAPES)))
_PIECE = re.compile(rf"\\.|(?P<ticks>`++)[^\n]*?(?<!`)(?P=ticks)(?!`)|`+|{_SIGN.pattern}")
_ALWAYS = str.maketrans({"<": "&lt;", "!": "&#33;"})

_blocks = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_as_telegram = MarkdownIt("commonmark").enable("table")


def _size(text: str) -> int:
    escaped = utf8_length(text) + 4 * (text.count("!") + len(_SIGN.findall(text)))
    return max(escaped, text.count("\n") * _MAX_BYTES // _MAX_LINES)


LAYOUT = Layout("markdown", _MAX_BYTES, _size)


def sanitised(text: str) -> str:
    """The same Markdown with no HTML and no image in it. Fenced and inline code stay as is."""
    if not _SIGN.search(text):
        return text
    escaped = "\n".join(_escaped_parts(re.sub(r"\r\n?", "\n", text)))
    # What looks like inline code may not be, as when a table's cell ends inside it.
    return text.translate(_ALWAYS) if _is_active(escaped) else escaped


def _escaped_parts(text: str) -> Iterator[str]:
    code = {
        number
        for token in _blocks.parse(text)
        if token.type == "fence" and token.map
        for number in range(*token.map)
    }
    for is_code, lines in groupby(enumerate(text.split("\n")), lambda line: line[0] in code):
        part = "\n".join(line for _, line in lines)
        yield part if is_code else _PIECE.sub(lambda found: _ESCAPES.get(found[0], found[0]), part)


def _is_active(text: str) -> bool:
    return ("<" in text or "![" in text) and any(
        token.type in ("html_block", "html_inline", "image")
        for block in _as_telegram.parse(text)
        for token in (block, *(block.children or ()))
    )
