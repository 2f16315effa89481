"""The three sources of variables: the environment, `.env` and the secrets folder.

Each maps upper-case names to text, and leaves out a variable with no value: compose passes an
empty string for one that is not set.
"""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from lastword_shared.errors import SettingsError
from lastword_shared.settings.files import read_text

# Kubernetes describes every Service to every pod, so one named lastword-redis lands in our prefix.
_SERVICE_LINK = re.compile(
    r"LASTWORD_([A-Z0-9]+_)*"
    r"(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)\w*=)"
)
# `docker run --env-file` passes on the quotes that a shell would have removed.
_QUOTED = re.compile(r"""^\s*(?:"([^"]*)"|'([^']*)')\s*\Z""")
# Other programs keep their secrets in the same folder.
_OURS = re.compile(r"LASTWORD_.*|(OPENAI|ANTHROPIC)_(API_KEY|BASE_URL)", re.IGNORECASE)


def environment() -> dict[str, str]:
    return {
        name.upper(): _QUOTED.sub(r"\1\2", value)
        for name, value in os.environ.items()
        if value and not _SERVICE_LINK.match(f"{name}={value}")
    }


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


def secrets(folder: Path) -> dict[str, str]:
    """There is one file for each variable. Kubernetes makes them links into its ..data folder."""
    try:
        files = [file for file in sorted(folder.iterdir()) if _OURS.fullmatch(file.name)]
        filled = [file for file in files if file.is_file() and file.stat().st_size]
    except OSError as error:
        raise SettingsError(
            f"LASTWORD_SECRETS_DIR: {folder} cannot be read: {error.strerror}"
        ) from None
    return {file.name.upper(): read_text(file).rstrip("\n") for file in filled}
