"""Measures what passes to and from Redis, which bounds the work of each command without a clock."""

from lastword_shared.redis.connections import Connections

ABOUT_A_MEGABYTE = 1_100_000


def size_of(value):
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return len(value) if isinstance(value, str | bytes) else 8


class Traffic:
    """It keeps the size of each command and each reply of every link in this process."""

    def __init__(self, monkeypatch):
        self.commands, self.replies = [], []
        round_trip = Connections.round_trip

        async def measured(connections, commands):
            self.commands += map(size_of, commands)
            replies = await round_trip(connections, commands)
            self.replies += map(size_of, replies)
            return replies

        monkeypatch.setattr(Connections, "round_trip", measured)

    def clear(self):
        self.commands, self.replies = [], []

    @property
    def largest(self):
        return max(self.commands + self.replies)
