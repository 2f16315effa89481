"""A chat platform of any kind, which keeps what people see and misbehaves on request."""

import asyncio
import itertools
import random
from dataclasses import dataclass, replace

from lastword_shared.model.address import Address
from lastword_shared.platform import adapter as base
from lastword_shared.platform.adapter import Adapter, Budget, Capabilities
from lastword_shared.text.body import Body, Layout, utf8_length

_SPANS = Layout("spans", 160, max_spans=5), Layout("plain", 120)
_EDITS = Capabilities(_SPANS, edits=True, files=True)
KINDS = {
    "edits": replace(_EDITS, drafts=True, typing_seconds=5),
    "edits, key": replace(_EDITS, layouts=(Layout("markdown", 160),), dedupe="key"),
    "edits, look-up": replace(_EDITS, dedupe="lookup"),
    "once": Capabilities((Layout("plain", 200, utf8_length),), files=True),
    "once, key": Capabilities((Layout("markdown", 200),), dedupe="key"),
    "once, look-up": Capabilities((Layout("markdown", 200),), dedupe="lookup"),
}
BUDGET = Budget("chat", per_second=1, burst=2.5, reserve=1)
HOLD_SECONDS = 8

PASSING = ("throttled", "failed", "lost request", "lost response", "late", "slow", "credentials")
"""Fates that change nothing about how a turn is to be shown."""
LASTING = ("gone", "refused", "rejected", "moved", "permanent")


@dataclass
class Message:
    chat: Address
    turn: str
    key: str
    body: Body
    undeletable: bool = False


class Platform:
    def __init__(self, can, on_call):
        self.can = can
        self.messages = {}
        self.fates = ()
        """What may happen to each call; nothing does if it is empty."""
        self.dice = random.Random(0)
        self.met = set()
        self.in_flight = set()
        self._on_call = on_call
        self._ids = itertools.count(1)
        self._keys = {}
        self._threads = itertools.count(1)

    async def call(self, worker, name, chat, effect, body=None, message_id=None):
        await worker.may_halt()
        fate = self.dice.choice(self.fates) if self.fates and name != "typing" else "done"
        if fate in LASTING and not self._can_meet(fate, name, worker):
            fate = "done"
        self.met.add(fate)
        self._on_call(worker, name, body, fate)
        outcome = await self._meet(fate, name, chat, effect, message_id)
        await worker.may_halt()
        return outcome

    def _can_meet(self, fate, name, worker):
        if worker.was_halted:  # a successor that makes no further call could not find out
            return False
        if fate == "gone":
            return name == "edit"
        if fate == "refused":
            return name in ("edit", "delete", "draft", "file")
        return fate != "rejected" or name in ("send", "edit", "draft", "file")

    async def _meet(self, fate, name, chat, effect, message_id):
        if fate in ("late", "slow"):
            landing = asyncio.create_task(self._land(effect))
            self.in_flight.add(landing)
            landing.add_done_callback(self.in_flight.discard)
            return await asyncio.shield(landing) if fate == "slow" else base.Unknown(fate)
        if fate == "gone":
            self.messages.pop(message_id, None)
        if fate == "refused" and name == "delete" and message_id in self.messages:
            self.messages[message_id].undeletable = True
        if fate in ("done", "gone", "lost response"):
            outcome = effect()
            return base.Unknown(fate) if fate == "lost response" else outcome
        return {
            "throttled": base.Throttled(4),
            "failed": base.Failed(fate),
            "lost request": base.Unknown(fate),
            "credentials": base.BadCredentials(fate),
            "refused": base.Unsupported(fate),
            "rejected": base.BadContent(fate),
            "moved": base.Moved(replace(chat, thread=str(next(self._threads))), False),
            "permanent": base.Permanent(fate),
        }[fate]

    async def _land(self, effect):
        await asyncio.sleep(HOLD_SECONDS)
        return effect()

    def send(self, chat, body, origin):
        if self.can.dedupe != "key" or (chat, origin.key) not in self._keys:
            message_id = self._keys[chat, origin.key] = str(next(self._ids))
            self.messages[message_id] = Message(chat, origin.turn, origin.key, body)
        return base.Done(self._keys[chat, origin.key])

    def edit(self, chat, message_id, body):
        if message_id not in self.messages:
            return base.Gone()
        assert self.messages[message_id].chat == chat, "edited a message of another chat"
        self.messages[message_id].body = body
        return base.Done()

    def delete(self, chat, message_id):
        if message_id not in self.messages:
            return base.Gone()
        assert self.messages[message_id].chat == chat, "deleted a message of another chat"
        del self.messages[message_id]
        return base.Done()

    def find(self, chat, origin):
        found = (n for n, m in self.messages.items() if (m.chat, m.key) == (chat, origin.key))
        return next(map(base.Done, found), base.Gone())


class Client(Adapter):
    """One worker's adapter for the platform."""

    def __init__(self, platform, worker):
        self._platform, self._worker = platform, worker

    def capabilities(self, chat):
        return self._platform.can

    def budgets(self, chat, call):
        return () if call == "typing" else (BUDGET,)

    def _call(self, name, chat, effect, **what):
        return self._platform.call(self._worker, name, chat, effect, **what)

    def send(self, chat, body, origin):
        return self._call("send", chat, lambda: self._platform.send(chat, body, origin), body=body)

    def send_file(self, chat, file, origin):
        return self._call("file", chat, lambda: self._platform.send(chat, Body(file.name), origin))

    def edit(self, chat, message_id, body):
        def effect():
            return self._platform.edit(chat, message_id, body)

        return self._call("edit", chat, effect, body=body, message_id=message_id)

    def delete(self, chat, message_id):
        def effect():
            return self._platform.delete(chat, message_id)

        return self._call("delete", chat, effect, message_id=message_id)

    def find(self, chat, origin):
        return self._call("find", chat, lambda: self._platform.find(chat, origin))

    def draft(self, chat, body, turn):
        return self._call("draft", chat, base.Done, body=body)

    def typing(self, chat):
        return self._call("typing", chat, base.Done)

    check = close = None
