"""What the hook and the archive must have of a scene."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime

from tests.support.hooks import Receiver
from .api import Broken, eventually

_AUDITED = ("tool.called", "prompt.decided", "feedback.given", "chat.paused", "chat.resumed")
_IN_A_TURN = {"message.received": "question", "turn.delivered": "answer"}


class Hook(Receiver):
    """It refuses one request in 50, and keeps each chat's events by their ids."""

    def __init__(self, dice):
        super().__init__()
        self.by_chat, self._dice, self.answer = defaultdict(dict), dice, self._take

    def _take(self, event):
        if self._dice.randrange(50) == 0:
            return 503
        self.by_chat[event["chat"] or event["account"]].setdefault(event["id"], event)
        return 200


class Expected:
    """The events that a scene causes in its chat, from now on."""

    def __init__(self, chat):
        self._chat, self._world, self._events = chat, chat.world, Counter()
        self._earlier = set(self._world.hook.by_chat[str(chat)])
        self._query = {"chat": str(chat), "from": datetime.now(UTC).isoformat()}

    def add(self, kind, mark="", times=1):
        """An event of this type must come, with the mark among its words."""
        self._events[kind, mark] += times

    def at_the_hook(self, kind, mark):
        events = self._world.hook.by_chat[str(self._chat)]
        new = (event for key, event in events.items() if key not in self._earlier)
        return sum(event["type"] == kind and mark in json.dumps(event) for event in new)

    async def arrive(self):
        await _until_none(self._missing_at_the_hook, "the hook")
        await _until_none(self._missing_in_the_archive, "the archive")

    @property
    def total(self):
        return self._events.total()

    async def _missing_at_the_hook(self):
        return self._events - Counter({key: self.at_the_hook(*key) for key in self._events})

    async def _missing_in_the_archive(self):
        turns = (await self._world.api.call("GET", "/v1/export", params=self._query))["turns"]
        audit = (await self._world.api.call("GET", "/v1/audit", params=self._query))["entries"]
        found = Counter()
        for (kind, mark), times in self._events.items():
            if kind in _IN_A_TURN:
                found[kind, mark] = sum(mark in turn[_IN_A_TURN[kind]] for turn in turns)
            elif kind in _AUDITED:
                found[kind, mark] = sum(entry["type"] == kind for entry in audit)
            else:
                found[kind, mark] = times
        return self._events - found


async def _until_none(missing, sink):
    async def has_all():
        return not await missing()

    try:
        await eventually(has_all, sink)
    except Broken:
        raise Broken(f"{sink} lacks {list(await missing())}") from None
