"""Who speaks, and where."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Person:
    id: str = ""
    """The platform's id, as in `allowed_users`. It is empty for an author who is hidden."""
    name: str = ""
    """People choose their own names, so a name proves nothing."""


@dataclass(frozen=True, slots=True)
class Place:
    kind: Literal["direct", "group"] = "direct"
    """A group is any chat in which several people can write."""
    title: str = ""
