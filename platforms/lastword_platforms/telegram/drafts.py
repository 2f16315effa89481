"""Telegram's native drafts are known by a number, and turns by a string."""

import zlib


def draft_id(turn: str) -> int:
    """The number of a turn's draft, by which a press of its Stop button names the turn."""
    return zlib.crc32(turn.encode()) % (2**31 - 1) + 1
