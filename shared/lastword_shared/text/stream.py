"""Reads Markdown as it arrives, for an output that cannot take anything back."""

from lastword_shared.text.blocks import Piece, Place, read_rendered
from lastword_shared.text.fences import LOOKBEHIND


class PieceStream:
    """It forgets the source that it has handed out, so a call costs the same however much came."""

    def __init__(self) -> None:
        self._source, self._place = "", Place()
        self.unsettled: list[Piece] = []
        """The end of the text as it reads now. More source may change it."""

    def feed(self, text: str) -> list[Piece]:
        """Returns the pieces that no later text can change."""
        source, place, settled, self.unsettled = self._source + text, self._place, [], []
        while place.offset < len(source):
            piece = read_rendered(source, place)
            place = piece.after
            if self.unsettled or piece.horizon > len(source):
                self.unsettled.append(piece)
            else:
                settled.append(piece)
                self._place = place
        kept = min(self._place.offset, LOOKBEHIND)
        self._source = source[self._place.offset - kept :]
        self._place = self._place._replace(offset=kept)
        return settled
