"""A room's events. A homeserver does not check their content, so any field can hold anything."""

from dataclasses import dataclass
from typing import Any, Self, TypeVar

T = TypeVar("T")


def read(value: object, kind: type[T], *path: str) -> T:
    """The field at `path`, or an empty value if it is missing or of another type."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


@dataclass(frozen=True, slots=True)
class Event:
    fields: dict[str, Any]

    @classmethod
    def listed(cls, value: object, *path: str) -> list[Self]:
        return [cls(fields) for fields in read(value, list, *path) if isinstance(fields, dict)]

    @property
    def id(self) -> str:
        return read(self.fields, str, "event_id")

    @property
    def type(self) -> str:
        return read(self.fields, str, "type")

    @property
    def sender(self) -> str:
        return read(self.fields, str, "sender")

    @property
    def sent_at(self) -> float:
        return read(self.fields, int, "origin_server_ts") / 1000

    @property
    def content(self) -> dict[str, Any]:
        return read(self.fields, dict, "content")

    @property
    def latest_content(self) -> dict[str, Any]:
        """The content after its last edit, which the server bundles with an event."""
        edit = read(self.fields, dict, "unsigned", "m.relations", "m.replace")
        return read(edit, dict, "content", "m.new_content") or self.content

    @property
    def is_redacted(self) -> bool:
        return bool(self.id) and not self.content

    @property
    def member(self) -> str:
        """The user whose membership this event sets, if it is such an event."""
        return read(self.fields, str, "state_key") if self.type == "m.room.member" else ""

    @property
    def membership(self) -> str:
        return read(self.content, str, "membership")

    @property
    def previous_membership(self) -> str:
        return read(self.fields, str, "unsigned", "prev_content", "membership")

    @property
    def thread_root(self) -> str:
        return self._related("m.thread")

    @property
    def replaces(self) -> str:
        return self._related("m.replace")

    @property
    def replies_to(self) -> str:
        """In a thread, every message poses as a reply for the sake of older clients."""
        relation = read(self.content, dict, "m.relates_to")
        if self.thread_root and relation.get("is_falling_back"):
            return ""
        return read(relation, str, "m.in_reply_to", "event_id")

    def _related(self, kind: str) -> str:
        relation = read(self.content, dict, "m.relates_to")
        return read(relation, str, "event_id") if relation.get("rel_type") == kind else ""
