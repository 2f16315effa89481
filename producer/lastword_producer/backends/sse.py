"""Splits a stream of server-sent events. No I/O."""

from .failures import broken

MAX_FRAME_BYTES = 8_000_000


class Splitter:
    """Yields the data of each event. Every API repeats an event's name inside its data."""

    def __init__(self, frame_bytes: int = MAX_FRAME_BYTES) -> None:
        self._frame_bytes = frame_bytes
        self._line = bytearray()
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        lines = chunk.split(b"\n")
        unfinished = lines.pop()
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += unfinished
        frames = []
        data = self._data
        for line in lines:
            if line.startswith(b"data:"):
                data += line[5:]
            elif data and (not line or line == b"\r"):
                frames.append(bytes(data))
                data.clear()
        if len(self._line) + len(data) > self._frame_bytes:
            raise broken(f"an event is over {self._frame_bytes} bytes")
        return frames

    def finish(self) -> list[bytes]:
        """The last event, if the server left out the blank line after it."""
        return self.feed(b"\n\n")
