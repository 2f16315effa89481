"""Turns a segment's Markdown into pages, again and again as it grows."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from .blocks import LinePlace, Piece, read_rendered, read_verbatim
from .body import Body, Layout, join, plain_text, write_out_links
from .cuts import Cutter
from .mended import read_mended
from .structured import read_structured

_LEAST_ROOM = 8
_HALF_A_MARKER = re.compile(r"\s{0,8}+(?:#{1,6}|`{1,2})\s{0,8}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _reader(layout: Layout) -> Callable[[str, LinePlace], Piece]:
    if layout.markup == "blocks":
        return partial(read_structured, max_tables=layout.max_tables)
    return {"spans": read_rendered, "markdown": read_mended, "plain": read_verbatim}[layout.markup]


class _Progress(NamedTuple):
    """How things stand after some pieces. It holds for any source with the same `[:horizon]`."""

    place: LinePlace = LinePlace()
    horizon: int = 0
    full_pages: int = 0
    rest: Body = Body("")
    """The text that follows the full pages."""
    size: int = 0
    spans: int = 0
    """With `size`, a running sum over the pieces of `rest`, which says when to try a cut."""


class Pager:
    """The pages for a source. They depend on nothing else: the object only remembers work done.

    `reserve` is room kept free on every page, in the layout's measure. With `quote`, each page is
    one collapsed quote of the source as written.
    """

    def __init__(self, layout: Layout, *, reserve: int = 0, quote: bool = False) -> None:
        room = layout.limit - reserve
        if room < _LEAST_ROOM:
            raise ValueError(
                f"a limit of {layout.limit} with {reserve} kept for the cursor "
                f"leaves less than {_LEAST_ROOM} for the text of a page"
            )
        self._cutter = Cutter(layout, room, quote)
        self._read = read_verbatim if quote else _reader(layout)
        self._source = ""
        self._pages: tuple[Body, ...] = ()
        self._progress = _Progress()
        self._checkpoints = [self._progress]

    def pages(self, source: str) -> Sequence[Body]:
        if source == self._source:
            return self._pages
        if _HALF_A_MARKER.fullmatch(source):
            return ()
        if not source.startswith(self._source):
            self._rewind(source)
        kept = self._pages[: self._progress.full_pages]
        settled, unsettled = self._read_on(source)
        filled = self._settle(settled)
        overflow, _, last = self._cutter.cut(join([self._progress.rest, *unsettled]))
        fresh = [*filled, *overflow, last] if last.text else [*filled, *overflow]
        for index, (old, new) in enumerate(zip(self._pages[len(kept) :], fresh, strict=False)):
            if old == new:
                fresh[index] = old
        self._source, self._pages = source, (*kept, *fresh)
        return self._pages

    def _rewind(self, source: str) -> None:
        """Go back to the last full page whose source still stands."""

        def has_changed(checkpoint: _Progress) -> bool:
            return not source.startswith(self._source[: checkpoint.horizon])

        if has_changed(self._progress):
            del self._checkpoints[bisect_left(self._checkpoints, True, key=has_changed) :]
            self._progress = self._checkpoints[-1]

    def _read_on(self, source: str) -> tuple[list[Piece], list[Body]]:
        """The new pieces that no append can change, and the text after them."""
        settled, unsettled = [], []
        place, horizon = self._progress.place, self._progress.horizon
        while place.offset < len(source):
            body, place, seen, *_ = self._read(source, place)
            body, horizon = self._showable(body), max(horizon, seen)
            if horizon <= len(source):
                settled.append(Piece(body, place, horizon))
            else:
                unsettled.append(body)
        return settled, unsettled

    def _showable(self, body: Body) -> Body:
        """`body` with no character that cannot be encoded, and no link that would fill a page."""
        if not body.text.isascii():
            body = Body(_SURROGATE.sub("\ufffd", body.text), body.spans)
        measure, room = self._cutter.layout.measure, self._cutter.room
        return write_out_links(body, lambda url: measure(f" ({url})") > room // 2)

    def _settle(self, pieces: list[Piece]) -> list[Body]:
        """Move the progress past `pieces`, and return the pages that they fill."""
        if not pieces:
            return []
        layout, room, filled = self._cutter.layout, self._cutter.room, []
        _, _, full_pages, rest, size, spans = self._progress
        parts = [rest]
        for body, place, horizon, *_ in pieces:
            parts.append(body)
            size += layout.measure(plain_text(body))
            spans += len(body.spans)
            if size > room or spans > layout.max_spans:
                pages, rest, _ = self._cutter.cut(join(parts))
                # Blank lines can be over the room and yet fit, and each must not cost another try.
                size = min(layout.measure(plain_text(rest)), room - room // 8)
                parts, spans = [rest], len(rest.spans)
                if pages:
                    filled += pages
                    full_pages += len(pages)
                    self._checkpoints.append(
                        _Progress(place, horizon, full_pages, rest, size, spans)
                    )
        self._progress = _Progress(place, horizon, full_pages, join(parts), size, spans)
        return filled
