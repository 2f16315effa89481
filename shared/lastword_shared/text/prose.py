"""Divides running text into short stretches that can each be rendered alone."""

import re

from lastword_shared.text.body import Body
from lastword_shared.text.inline import has_open_mark, render_inline
from lastword_shared.text.marks import BARE_URL
from lastword_shared.text.maths import LOOKAHEAD, OPENER, formula_at

STRETCH = 512
# How long an open mark may wait for its partner, in characters and in marks. Until then the text
# after it is parsed on every call.
_LONGEST_WAIT = 16_384
_MOST_MARKS = 64

_LINE_END = re.compile(r"\n")
_PARAGRAPH_END = re.compile(r"\n[\s#>|`~*+_=0-9-]")
_MARK = re.compile(r"[*`~\[\\]|_\b")
_BEFORE_MARK = re.compile(r"(?<=[\s，。、])[*_`~\[]")
_UNCUT = re.compile(rf"(?P<url>{BARE_URL})|(?P<formula>{OPENER})|\\.|`[^`\n]*+`")
_MAY_BE_UNCUT = re.compile(r"[$\\]|://")
_LAST_LETTER = re.compile(r".*[^\W_](?=[^\W_])", re.DOTALL)


def read_prose(source: str, start: int, *, bold: bool, one_line: bool) -> tuple[Body, int, int]:
    """The stretch at `start`: its rendering, its end, and how far the reading looked.

    It is the rest of the line, or of a long line the next few words. It grows past that while a
    mark is open, so that a pair of marks is not parted, and it takes in the whole of a formula.
    """
    stop, reach, horizon = _LINE_END, STRETCH, 0
    while True:
        end, seen, complete = _stretch(source, start, reach, stop)
        end, seen_past = _past_formula_or_url(source, start, end)
        horizon = max(horizon, seen, seen_past)
        text = source[start:end]
        body = render_inline(text, bold=bold)
        if end == len(source) or not has_open_mark(body):
            return body, end, horizon
        if complete and (one_line or stop is _PARAGRAPH_END):
            return body, end, horizon
        if reach >= _LONGEST_WAIT or len(_MARK.findall(text)) > _MOST_MARKS:
            break
        stop, reach = _LINE_END if one_line else _PARAGRAPH_END, reach * 2
    # Text dense with marks: the open one is most likely among the last.
    for mark in reversed(list(_BEFORE_MARK.finditer(text, len(text) // 2))[-2:]):
        shorter = render_inline(text[: mark.start()], bold=bold)
        if not has_open_mark(shorter):
            return shorter, start + mark.start(), horizon
    return body, end, horizon


def _past_formula_or_url(source: str, start: int, end: int) -> tuple[int, int]:
    """`end`, moved to the end of a formula or URL that it would cut, and how far that looked."""
    # Text with no spaces is cut between two letters, which may be those of "https" or "\begin".
    limit = end if source[end : end + 1] in " \n" else end + LOOKAHEAD
    at, horizon = start, limit
    if not _MAY_BE_UNCUT.search(source, start, limit):
        return end, horizon
    while (found := _UNCUT.search(source, at, limit)) and found.start() < end:
        at = min(found.end(), end)
        if found["url"] and (url := _UNCUT.match(source, found.start())):
            at, horizon = url.end(), max(horizon, url.end() + LOOKAHEAD)
        elif found["formula"]:
            formula = formula_at(source, found.start(), len(source))
            at = formula.end if formula.tex else at
            horizon = max(horizon, formula.end + LOOKAHEAD)
    return max(end, at), horizon


def _stretch(source: str, start: int, reach: int, stop: re.Pattern[str]) -> tuple[int, int, bool]:
    """The end of the text, how far the search looked, and whether the text ends at `stop`."""
    limit = start + reach
    if found := stop.search(source, start, limit):
        return found.start(), found.end(), True
    if limit > len(source):
        return len(source), len(source) + 1, False
    half = start + reach // 2
    if (space := source.rfind(" ", half, limit)) >= 0:
        return space, limit, False
    letter = _LAST_LETTER.match(source, half, limit)
    return letter.end() if letter else limit - 1, limit, False
