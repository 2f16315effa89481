"""What the bridge is told on its command line, and the environment that it gives the agent."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lastword_shared.errors import SettingsError

TOKEN = "ACP_TOKEN"
"""The variable with the bridge's token. The roles would refuse a name that began with LASTWORD_."""

_HARMLESS = re.compile(
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_[A-Z]+|XDG_(CONFIG|DATA|STATE|CACHE)_HOME"
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_CHARACTERS = 16
"""A shorter value may be a number or a word, and masking that would garble the agent's output."""
_OPENCODE_ASKS = dict.fromkeys(("bash*", "edit*", "web*", "*_*"), "ask")
"""OpenCode's last matching rule wins, and a key that its own settings lack goes last. `*_*` covers
the tools of MCP servers."""


@dataclass(frozen=True, slots=True)
class Options:
    command: Sequence[str]
    directory: Path
    environment: Mapping[str, str] = field(repr=False)
    mode: str | None
    processes: int
    idle_seconds: float
    start_seconds: float

    def __post_init__(self) -> None:
        if not self.directory.is_dir():
            raise SettingsError(f"--cwd: {self.directory} is not a folder")

    @property
    def secrets(self) -> list[str]:
        named = (value for name, value in self.environment.items() if _SECRET_NAME.search(name))
        return [value for value in named if len(value) >= _SECRET_CHARACTERS]


def environment_for(passed: Iterable[str], token: str | None) -> dict[str, str]:
    """`passed` has the names of further variables, each maybe with `=VALUE`."""
    environment = {name: value for name, value in os.environ.items() if _HARMLESS.fullmatch(name)}
    # Every agent gets these, since a script or npx may hide that it is OpenCode. That one runs
    # commands unasked, and also serves HTTP to anyone on this machine.
    environment["OPENCODE_PERMISSION"] = json.dumps(_OPENCODE_ASKS)
    environment["OPENCODE_SERVER_PASSWORD"] = secrets.token_hex(16)
    for each in passed:
        name, has_value, value = each.partition("=")
        if not (name and (has_value or name in os.environ)):
            raise SettingsError(f"--env {name}: no such variable is set")
        environment[name] = value if has_value else os.environ[name]
        if name == TOKEN or environment[name] == token:
            raise SettingsError(f"--env {name}: with the bridge's token it could approve itself")
    return environment


def resolved(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """The command with the full path of its program, which then runs in any directory."""
    program, *arguments = command
    if not (path := shutil.which(program, path=environment.get("PATH"))):
        hint = "give its arguments as separate words" if " " in program else "check PATH"
        raise SettingsError(f"there is no program {program!r} that can be run: {hint}")
    return [str(Path(path).absolute()), *arguments]
