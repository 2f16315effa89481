"""Builds an event from its fields, as it would be read from a stream."""

from dataclasses import asdict

from lastword_shared import codec
from lastword_shared.model.events import read_event


def event_of(entry_id, seq, kind, text="", tool=None, final=None):
    fields = {"v": 1, "turn": "t", "attempt": 1, "seq": seq, "type": kind, "text": text}
    fields |= asdict(tool) if tool else {}
    fields |= {"final": codec.dump(final)} if final else {}
    return read_event(entry_id, fields)
