"""The limits on input that no setting changes, as docs/settings.md words them."""

import re
from importlib.resources import files

from lastword_producer.http.api import body, events, routes
from lastword_producer.writing import timing
from lastword_shared import store
from lastword_shared.model import address, labels, notes, offers, recurrence, turn
from lastword_shared.notices import catalogue
from lastword_shared.runtime import registry, traffic
from lastword_shared.settings import hooks, sources, terms, voice
from lastword_shared.store.intake import spool
from lastword_shared.store.people import access, accounts


def in_lua(script: str, name: str) -> int:
    """The value of a script's line `local NAME = NUMBER`."""
    (value,) = re.findall(rf"(?m)^local {name} = (\d+)$", (files(store) / script).read_text())
    return int(value)


FIXED_LIMITS = {
    "Accounts added at run time": (
        f"{accounts.MOST_ACCOUNTS:,}, each with {registry.SETTINGS_BYTES:,} bytes of settings"
    ),
    "One account": (
        f"{access.MOST_RULES:,} rules of `allow` and `deny`, {voice.MOST_TOOL_NAMES} `tool_names`, "
        f"and {terms.METADATA_BYTES:,} bytes of `metadata`"
    ),
    "A replaced sentence": f"{catalogue.SENTENCE_CHARACTERS:,} characters",
    "Hooks": f"{hooks.MAX_HOOKS}",
    "Messages that wait for their files": ", ".join(
        f"{share['count']:,} or {share['bytes'] // 10**6} MB per {share['of']}"
        for share in spool.SHARES
    ),
    "One turn": (
        f"{offers.MOST_LINKS} links, {offers.MOST_SUGGESTIONS} suggested replies "
        f"and {offers.MOST_MENTIONS} mentions"
    ),
    "A button": (
        f"{labels.LABEL_CHARACTERS} characters in its label, and {offers.URL_CHARACTERS} in its URL"
    ),
    "Ratings of one answer": (
        f"{in_lua('turns/rate_turn.lua', 'MOST_RATERS')} people, "
        f"each {in_lua('turns/rate_turn.lua', 'MOST_CHANGES')} times"
    ),
    "Notices that wait in one chat": f"{in_lua('intake/post.lua', 'MOST_NOTICES')}",
    "Followers of one ingress": f"{traffic.MOST_STREAMS:,}",
    "Large bodies that one ingress reads at once": (
        f"{traffic.LARGEST_AT_ONCE} times `limits.request_bytes`. Further ones wait, or get 429"
    ),
    "JSON to the API": (
        f"{body.JSON_VALUES:,} values, and {routes.BODY_BYTES:,} bytes unless it is a question "
        "or NDJSON"
    ),
    "A line of NDJSON": f"{events.LINE_CHARS:,} characters, plus `limits.file_bytes` in base64",
    "Empty events in one request": f"{events.IDLE_EVENTS:,}",
    "An idempotency key": f"{turn.KEY_CHARACTERS} characters",
    "A `cron`": f"{recurrence.CRON_CHARACTERS} characters",
    "An `owner`": f"{timing.OWNER_CHARACTERS} characters",
    "A chat's or thread's id": f"{address.PART_CHARACTERS} letters, digits or `_.@+=/#-`",
    "A platform's notes": (
        f"{notes.NOTE_BYTES:,} bytes each, and {notes.NOTES_AT_ONCE} notes "
        f"or {notes.BYTES_AT_ONCE:,} bytes in one call"
    ),
    "A settings file": (
        f"{sources.MAX_FILE_BYTES:,} bytes, and {sources.MAX_VALUES:,} values in YAML"
    ),
}
