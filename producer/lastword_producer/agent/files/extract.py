"""What is made of a file that is not text, and the form in which that is passed on and stored.

The form is a line of JSON, and then each picture after its length. So whatever arrived before a
reader was killed can still be used. The reader imports this, so it needs only the standard library.
"""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

REQUEST_BYTES = 10_000_000
"""A request takes so much each of one PDF, of a question's pages, of earlier photos and of earlier
documents. Providers refuse one of over 32 MB."""

Cause = Literal[
    "password", "damage", "empty", "too long", "too large", "pages", "pixels", "raw", "no heic"
]
_LENGTH_BYTES = 4


class NotRead(Exception):
    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause

    def encode(self) -> bytes:
        return json.dumps({"cause": self.cause}).encode()


@dataclass(frozen=True, slots=True)
class Extract:
    text: str = field(default="", repr=False)
    goes_whole: bool = False
    """Whether a provider that takes such files may be given the file itself."""
    note: str = field(default="", repr=False)
    pages: Iterable[str] = ()
    """The names of the pages or parts that a model should see. A single picture has none."""
    pictures: Iterable[bytes] = field(default=(), repr=False)
    """JPEGs of the first of those. A reader makes each only when it is asked for."""

    def encode(self) -> Iterator[bytes]:
        head = {"text": self.text, "goes_whole": self.goes_whole, "note": self.note}
        yield json.dumps(head | {"pages": [*self.pages]}, ensure_ascii=False).encode() + b"\n"
        for picture in self.pictures:
            yield len(picture).to_bytes(_LENGTH_BYTES) + picture

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises `NotRead`. A picture that is cut off is left out."""
        stream, pictures = io.BytesIO(data), []
        try:
            head = json.loads(stream.readline())
        except ValueError:  # Its reader was killed, for its time or its memory.
            raise NotRead("too large") from None
        if "cause" in head:
            raise NotRead(head["cause"])
        while length := int.from_bytes(stream.read(_LENGTH_BYTES)):
            if len(picture := stream.read(length)) == length:
                pictures.append(picture)
        return cls(**head, pictures=pictures)
