"""An account's logo, which ingress serves itself, since the page loads nothing from elsewhere."""

import re
from base64 import b64decode
from pathlib import Path
from typing import NamedTuple

from lastword_shared.errors import SettingsError

LOGO_BYTES = 200_000

_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
_KINDS = "a PNG, JPEG, GIF, WebP or SVG picture"
_DATA_URL = re.compile(r"data:([\w/+]+)(?:;charset=[\w-]+)?;base64,(.+)", re.DOTALL | re.IGNORECASE)


class Logo(NamedTuple):
    mime: str
    data: bytes


def checked_logo(typed: Path | str) -> Path | str:
    """Returns a `data:` URL as it is, and a file as a path. It opens no file, since a customer may
    have typed the name. Raises ValueError with the cause."""
    text = str(typed).strip()
    if re.match(r"https?:|//", text, re.IGNORECASE):
        raise ValueError("the page loads nothing from elsewhere, so give a file or a data: URL")
    if text.lower().startswith("data:"):
        _decoded(text)
        return text
    if Path(text).suffix.lower() not in _TYPES:
        raise ValueError(f"must be {_KINDS}")
    return Path(text)


def load_logo(given: Path | str) -> Logo:
    """It takes what `checked_logo` gave. Raises SettingsError if that is a file of no use."""
    if isinstance(given, str):
        return _decoded(given)
    try:
        with given.expanduser().open("rb") as file:
            data = file.read(LOGO_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{given} cannot be read: {error.strerror}") from None
    if len(data) > LOGO_BYTES:
        raise SettingsError(f"{given} has more than {LOGO_BYTES:,} bytes")
    return Logo(_TYPES[given.suffix.lower()], data)


def _decoded(url: str) -> Logo:
    found = _DATA_URL.fullmatch(url)
    if not (found and found[1].lower() in _TYPES.values()):
        raise ValueError(f"must be {_KINDS} in base64, as in data:image/png;base64,iVBOR...")
    try:
        data = b64decode("".join(found[2].split()), validate=True)
    except ValueError:
        raise ValueError("its base64 is damaged or cut short") from None
    if len(data) > LOGO_BYTES:
        raise ValueError(f"may have {LOGO_BYTES:,} bytes")
    return Logo(found[1].lower(), data)
