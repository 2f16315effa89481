"""Puts a Lua script together: its constants, its keys, what it uses of lib.lua, and its file."""

import hashlib
import math
import re
from functools import cache
from importlib.resources import files

from lastword_shared.model import ALL_ROLES
from lastword_shared.model.events import VERSION
from lastword_shared.model.turn import QUESTION_FIELDS, TRANSITIONS
from lastword_shared.redis.keys import Keys

LEASE_SECONDS = 5
REPLAY_SECONDS = 3600
"""How long the events and files of a delivered turn stay, for those who follow the chat."""
_INCLUDE = re.compile(r"^-- include (\w+)$", re.MULTILINE)
_COMMENT = re.compile(r"^ *--.*$", re.MULTILINE)
_FUNCTION = re.compile(r"^local function (\w+)\(.*\)\n(?:(?:  .*)?\n)*end$", re.MULTILINE)


@cache
def compile_script(
    name: str, keys: Keys, retention_seconds: float, is_role: bool = True
) -> tuple[str, str]:
    """Returns a script's SHA-1 and its whole source. A shard's script also returns its rings.

    Only a role goes by its own retention. Any other process goes by the fleet's, if there is one.
    """
    own = _without_unused(_read(name), used_by="")
    if keys.shard is not None:
        own = f"local function main()\n{own}\nend return {{main() or false, RINGS}}"
    body = _without_unused(_read("lib"), used_by=own) + own
    transitions = ", ".join(f"['{t.name} {t.before or ''}'] = '{t.after}'" for t in TRANSITIONS)
    retention = ms(retention_seconds) if is_role else _fleets_retention(keys, retention_seconds)
    constants = {
        "PREFIX": repr(keys.prefix),
        "VERSION": VERSION,
        "LEASE": ms(LEASE_SECONDS),
        "SHARD": "nil" if keys.shard is None else keys.shard,
        "RETENTION": retention,
        "REPLAY": f"math.min({retention}, {ms(REPLAY_SECONDS)})",
        "TRANSITIONS": f"{{{transitions}}}",
        "QUESTION_FIELDS": f"{{{', '.join(map(repr, QUESTION_FIELDS))}}}",
    }
    used = [f"local {name} = {value}" for name, value in constants.items() if name in body]
    # All but the body is one line, so that an error's line number is that of lib.lua.
    source = " ".join([*used, keys.as_lua(body), body])
    return hashlib.sha1(source.encode()).hexdigest(), source


def _fleets_retention(keys: Keys, otherwise: float) -> str:
    """A Lua expression for the longest retention that a role has announced in this shard."""
    announced = f"redis.call('HMGET', {keys('retention')!r}, {', '.join(map(repr, ALL_ROLES))})"
    return (
        f"(function() local longest for _, each in ipairs({announced}) do "
        "if each then longest = math.max(longest or 0, tonumber(each)) end end "
        f"return longest or {ms(otherwise)} end)()"
    )


def _read(name: str) -> str:
    source = (files("lastword_shared.store") / "lua" / f"{name}.lua").read_text()
    return _COMMENT.sub("", _INCLUDE.sub(lambda found: _read(found[1]), source))


def _without_unused(source: str, used_by: str) -> str:
    """Blanks the functions that nothing calls, since Redis would define them again in each run.

    Lua defines a function before its callers, so one pass from the end finds them all.
    """
    for found in reversed(list(_FUNCTION.finditer(source))):
        rest = source[found.end() :]
        if not re.search(rf"(?<![\w.']){found[1]}\b", rest + used_by):
            source = source[: found.start()] + "\n" * found[0].count("\n") + rest
    return source


def ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)
