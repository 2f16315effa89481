"""Puts a Lua script together: its constants, its keys, the prelude, its includes and its own text.

A script is a file of its name anywhere in this package, beside the Python that runs it. The line
`-- Includes: NAME, ...` brings in each store/includes/NAME.lua, once and before all that needs it.
"""

import hashlib
import math
import re
from functools import cache
from pathlib import Path

from lastword_shared.model import ALL_ROLES
from lastword_shared.model.turn import TRANSITIONS
from .keys import Keys

LEASE_SECONDS = 5
REPLAY_SECONDS = 3600
"""How long the events and files of a delivered turn stay, for those who follow the chat."""

_PACKAGE = Path(__file__).parents[1]
_INCLUDES = _PACKAGE / "store" / "includes"
_INCLUDE = re.compile(r"^-- Includes: (.*)\.$", re.MULTILINE)
_COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)


@cache
def script_paths() -> dict[str, Path]:
    return {path.stem: path for path in _PACKAGE.rglob("*.lua") if path.parent != _INCLUDES}


@cache
def compile_script(
    name: str, keys: Keys, retention_seconds: float, is_role: bool = True
) -> tuple[str, str]:
    """Returns a script's SHA-1 and its whole source. A shard's script also returns its rings.

    Only a role goes by its own retention. Any other process goes by the fleet's, if there is one.
    """
    body = _body(name, returns_rings=keys.shard is not None)
    transitions = ", ".join(f"['{t.name} {t.before or ''}'] = '{t.after}'" for t in TRANSITIONS)
    retention = ms(retention_seconds) if is_role else _fleets_retention(keys, retention_seconds)
    constants = {
        "PREFIX": repr(keys.prefix),
        "LEASE": ms(LEASE_SECONDS),
        "SHARD": "nil" if keys.shard is None else keys.shard,
        "RETENTION": retention,
        "REPLAY": f"math.min({retention}, {ms(REPLAY_SECONDS)})",
        "TRANSITIONS": f"{{{transitions}}}",
    }
    used = [f"local {name} = {value}" for name, value in constants.items() if name in body]
    source = " ".join([*used, keys.as_lua(body), body])
    return hashlib.sha1(source.encode()).hexdigest(), source


@cache
def _body(name: str, returns_rings: bool) -> str:
    *shared, own = read_script(name)
    if returns_rings:
        own = f"local function main()\n{own}\nend return {{main() or false, RINGS}}"
    return _COMMENT.sub("", "".join([*shared, own]))


def read_script(name: str) -> list[str]:
    """Returns the text of the prelude, of each include, and last of the script itself."""
    texts: dict[Path, str] = {}

    def read(path: Path) -> None:
        if path not in texts:
            text = path.read_text()
            for include in " ".join(_INCLUDE.findall(text)).replace(",", "").split():
                read(_INCLUDES / f"{include}.lua")
            texts[path] = text

    read(script_paths()["prelude"])
    read(script_paths()[name])
    return list(texts.values())


def _fleets_retention(keys: Keys, otherwise: float) -> str:
    """A Lua expression for the longest retention that a role has announced in this shard."""
    announced = f"redis.call('HMGET', {keys('retention')!r}, {', '.join(map(repr, ALL_ROLES))})"
    return (
        f"(function() local longest for _, each in ipairs({announced}) do "
        "if each then longest = math.max(longest or 0, tonumber(each)) end end "
        f"return longest or {ms(otherwise)} end)()"
    )


def ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)
