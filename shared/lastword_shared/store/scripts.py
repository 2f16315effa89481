"""Puts a Lua script together: its constants, its keys, lib.lua and its own file."""

import hashlib
import math
import re
from functools import cache
from importlib.resources import files

from lastword_shared.protocol.events import VERSION
from lastword_shared.protocol.turn import QUESTION_FIELDS, TRANSITIONS
from lastword_shared.store.keys import Keys

LEASE_SECONDS = 5
REPLAY_SECONDS = 3600
"""How long the events and files of a delivered turn stay, for those who follow the chat."""
_INCLUDE = re.compile(r"^-- include (\w+)$", re.MULTILINE)


@cache
def compile_script(name: str, keys: Keys, retention_seconds: float) -> tuple[str, str]:
    """Returns a script's SHA-1 and its whole source. A shard's script also returns its rings."""
    folder = files(__package__) / "lua"
    own = (folder / f"{name}.lua").read_text()
    if keys.shard is not None:
        own = f"local function main()\n{own}\nend return {{main() or false, RINGS}}"
    body = (folder / "lib.lua").read_text() + own
    body = _INCLUDE.sub(lambda found: (folder / f"{found[1]}.lua").read_text(), body)
    question_fields = ", ".join(map(repr, QUESTION_FIELDS))
    transitions = ", ".join(f"['{t.name} {t.before or ''}'] = '{t.after}'" for t in TRANSITIONS)
    source = (  # This is all one line, so that an error's line number is that of lib.lua.
        f"local PREFIX, VERSION, LEASE = '{keys.prefix}', {VERSION}, {ms(LEASE_SECONDS)} "
        f"local SHARD = {'nil' if keys.shard is None else keys.shard} "
        f"local RETENTION = {ms(retention_seconds)} "
        f"local REPLAY = {ms(min(retention_seconds, REPLAY_SECONDS))} "
        f"local TRANSITIONS = {{{transitions}}} "
        f"local QUESTION_FIELDS = {{{question_fields}}} "
        f"{keys.as_lua(body)} {body}"
    )
    return hashlib.sha1(source.encode()).hexdigest(), source


def ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)
