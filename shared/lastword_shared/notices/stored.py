"""Notices as fields of what is stored. Each has its English stored beside it.

Another version may have written one whose code or parameters this version lacks. That reads as no
notice, so that its English is shown.
"""

from collections.abc import Callable
from typing import Annotated

from pydantic import WrapValidator

from lastword_shared import codec
from .wording import ENGLISH, Notice


def _one(stored: object, read: Callable[[object], Notice | None]) -> Notice | None:
    try:
        str(notice := read(stored))
    except (KeyError, ValueError):
        return None
    return notice


def _all(stored: object, read: Callable[[object], tuple[Notice, ...]]) -> tuple[Notice, ...]:
    try:
        ENGLISH.say(*(notices := read(stored)))
    except (KeyError, ValueError):
        return ()
    return notices


StoredNotice = Annotated[Notice | None, WrapValidator(_one)]
StoredNotices = Annotated[tuple[Notice, ...], WrapValidator(_all)]


def read_notice(stored: str) -> Notice | None:
    return _one(stored, lambda _: codec.load(Notice, stored))
