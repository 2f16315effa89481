"""People who write to the ingress pipeline itself, with no platform in between."""

import itertools

from lastword.settings import CATALOG
from lastword_producer.ingress.inlet import AccountInlet
from lastword_producer.ingress.pipeline import Pipeline
from lastword_shared.model.address import Address, Person, Place
from lastword_shared.platform.inbound import Addressed, Message
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.voice import Voice

CHAT = Address("api", "1")


class Talk:
    def __init__(self, store, settings, allowed=("Ann", "Bob"), **voice):
        self.voice = Voice(**voice)
        self.pipeline = Pipeline("api", allowed, store, settings, voice=self.voice)
        self.inlet = AccountInlet(self.pipeline, Registry(store, settings, CATALOG))
        self._ids = map(str, itertools.count())
        self.now = 1000

    def message(self, text="", by="Ann", *, after=10, heard=None, **fields):
        """It is sent `after` seconds after the last. With `heard` it is in a group."""
        self.now += after
        if heard:
            calls = {"addressed": Addressed[heard], "mentions_bot": heard == "DIRECTLY"}
            fields = calls | {"place": Place("group")} | fields
        usual = {"chat": CHAT, "id": next(self._ids), "sent_at": self.now}
        return Message(sender=Person(by, by), text=text, **usual | fields)

    async def say(self, *arguments, **fields):
        message = self.message(*arguments, **fields)
        assert await self.pipeline.hand_in(message)
        return message
