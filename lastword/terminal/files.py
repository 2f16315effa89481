"""Saves the files that a tool returned."""

import re
from itertools import count
from pathlib import Path, PurePosixPath

from lastword.terminal.safe import printable
from lastword_shared.protocol.messages import File

_NAME_BYTES = 120


def save(file: File, folder: Path) -> Path:
    """Writes a new file right in the folder, whatever the name says, and replaces none."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    last_part = re.split(r"[/\\]", printable(file.name))[-1]
    plain = re.sub(r"[^\w.-]+", "_", last_part).encode()[-_NAME_BYTES:].decode(errors="ignore")
    name = PurePosixPath(plain.lstrip(".-") or "file")
    numbered = (f"{name.stem}-{number}{name.suffix}" for number in count(2))
    path = folder / name
    while True:
        try:
            with path.open("xb") as output:
                output.write(file.data)
        except FileExistsError:
            path = folder / next(numbered)
        else:
            return path
