"""The three sources of variables: the environment, `.env` and the secrets folder.

Each maps upper-case names to text, and leaves out a variable with no value: compose passes an
empty string for one that is not set.
"""

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from lastword_shared.errors import SettingsError
from lastword_shared.settings.files import read_text

# Kubernetes describes every Service to every pod, so one named lastword-redis lands in our prefix.
_SERVICE_LINK = re.compile(
    r"LASTWORD_([A-Z0-9]+_)*"
    r"(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)\w*=)"
)
_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)')\s*""")


def environment() -> dict[str, str]:
    return {
        name.upper(): _unquoted(value)
        for name, value in os.environ.items()
        if value and not _SERVICE_LINK.match(f"{name}={value}")
    }


def _unquoted(value: str) -> str:
    """`docker run --env-file` passes on the quotes that a shell would have removed."""
    return (found[1] or found[2] or "") if (found := _QUOTED.fullmatch(value)) else value


def dotenv(file: Path) -> dict[str, str]:
    """Nothing is expanded: a `$` in a secret stays."""
    if not file.exists() or file.is_dir():  # .env is also a common name for a virtual environment
        return {}
    variables = {}
    for name, value, (typed, first_line), malformed in parse_stream(io.StringIO(read_text(file))):
        if malformed or (value is None and ":" in (name or "")):
            line = first_line + typed.removesuffix(typed.lstrip()).count("\n")
            raise SettingsError(f"{file}, line {line}: write NAME=value, and close any quotes")
        if name and value:
            # The parser drops the space in `CURSOR= ▉`, where it is part of the value.
            variables[name.upper()] = f" {value}" if f"{name}= {value}" in typed else value
        elif name and re.search(r"""=\s*["']""", typed.partition("#")[0]):
            variables[name.upper()] = ""
    return variables


class SecretsFolder(Mapping[str, str]):
    """One file for each variable. A file is read when asked for, since others keep theirs here."""

    def __init__(self, folder: Path) -> None:
        try:
            # is_file() follows the links that Kubernetes makes into its ..data folder.
            files = [file for file in sorted(folder.iterdir()) if file.is_file()]
            self._files = {file.name.upper(): file for file in files if file.stat().st_size}
        except OSError as error:
            raise SettingsError(
                f"LASTWORD_SECRETS_DIR: {folder} cannot be read: {error.strerror}"
            ) from None

    def __getitem__(self, name: str) -> str:
        return read_text(self._files[name]).rstrip("\n")

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


class Lookup(Mapping[str, str]):
    """The first value of each variable that is not blank."""

    def __init__(self, *sources: Mapping[str, str]) -> None:
        self._sources = sources

    def __getitem__(self, name: str) -> str:
        for source in self._sources:
            if value := source.get(name, "").strip():
                return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({name for source in self._sources for name in source if name in self})

    def __len__(self) -> int:
        return sum(1 for _ in self)
