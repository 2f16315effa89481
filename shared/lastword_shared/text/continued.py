"""Blocks that go over the end of a page: the mark on their rest, and a table's header again."""

from collections.abc import Callable

from .body import Body, Span, clip, join, trim, visible_range
from .structure import is_one_block, joint_of

_LONGEST_JOINT = 1000
_LINE_BREAKS, _ALL_BREAKS = str.maketrans("\n", "_"), str.maketrans(" \n", "__")


def breakable(text: Body) -> str:
    """The text without the breaks at which no page should end.

    Those are in a cell, in a table's header, and below a header or a heading.
    """
    parts, done = [], 0
    for span in text.spans:
        if span.style not in ("cell", "header", "heading") or span.start < done:
            continue
        start, end, breaks = span.start, span.end, _LINE_BREAKS
        if span.style == "header":
            end, breaks = end + 1, _ALL_BREAKS
        elif span.style == "heading":
            start, end = end - 1, end + text.text.startswith("\n", end)
        parts += [text.text[done:start], text.text[start:end].translate(breaks)]
        done = end
    return "".join(parts) + text.text[done:]


def rest_of(text: Body, end: int, resume: int, can_repeat: Callable[[Body], bool]) -> Body:
    """What follows a page that ends at `end`, marked if the page's last block may go on in it.

    The rest keeps the last line break, whose spans tell `page_of` whether the block does go on
    in text that has yet to come.
    """
    kept = resume - 1 if end < resume and text.text[resume - 1] == "\n" else resume
    shown = visible_range(text.text[:end])[1]
    joint = "" if shown else joint_of(text)
    if joint is None or not is_one_block(clip(text, max(shown - 1, 0), kept + 1)):
        return clip(text, resume, len(text.text))
    rest = clip(text, kept, len(text.text))
    if any(span.style == "header" and span.start < kept < span.end for span in text.spans):
        # The rest of a header that was cut is a row, or it would pass for a repeated one.
        rest = Body(rest.text, tuple(s for s in rest.spans if s.start or s.style != "header"))
    if not rest.text:
        return rest
    if (header := _header_above(text, kept)) and can_repeat(header):
        below = clip(rest, int(rest.text[0] == "\n"), len(rest.text))
        return _marked(join([header, below]), "\n")
    return _marked(rest, joint + text.text[shown:kept])


def page_of(text: Body) -> Body:
    """`text` trimmed, and still marked only if its first block is the rest of one."""
    if (joint := joint_of(text)) is None:
        return trim(text)
    text = Body(text.text, text.spans[1:])
    header, table = _at_start(text, "header"), _at_start(text, "table")
    if header and table and table.end <= header.end + 1:
        return trim(clip(text, table.end, len(text.text)))
    page, start = trim(text), visible_range(text.text)[0]
    first_line = page.text.partition("\n")[0]
    if page.text and (not start or is_one_block(clip(text, 0, start + len(first_line)))):
        return _marked(page, joint + text.text[:start])
    return page


def _marked(body: Body, joint: str) -> Body:
    return Body(body.text, (Span("continued", 0, 1, joint[-_LONGEST_JOINT:]), *body.spans))


def _at_start(text: Body, style: str) -> Span | None:
    for span in text.spans:
        if span.start or span.style == style:
            return None if span.start else span
    return None


def _header_above(text: Body, offset: int) -> Body | None:
    """The header of the table that `offset` lies in, with its line break, if it lies below that."""
    table = next((s for s in text.spans if s.style == "table" and s.start < offset < s.end), None)
    if table is None:
        return None
    for span in text.spans:
        if span.style == "header" and span.start == table.start and span.end + 1 < offset:
            header = clip(text, span.start, span.end + 1)
            return Body(header.text, tuple(s for s in header.spans if s.style != "continued"))
    return None
