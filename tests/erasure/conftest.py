import base64
import time
from dataclasses import replace

import pytest

from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_producer.ingress.pipeline import Pipeline
from lastword_shared.model.address import Address, Person
from lastword_shared.platform.inbound import Quote, RemoteFile
from lastword_shared.runtime.registry import Registry
from tests.prompts.conftest import Office
from tests.support.operating import stored
from tests.support.operations import forget_person

GROUP = Address("telegram", "-5")
NOOR = Person("4711", "Noor")
SECRET = "quinsy"


def her_file(data=b"quinsy"):
    async def fetch(most):
        return data

    return RemoteFile("results.txt", "text/plain", len(data), fetch)


def her_words(**more):
    usual = {"author": NOOR, "text": f"I have {SECRET}", "sent_at": time.time() - 60, "id": "q"}
    return Quote(**usual | more)


class Clinic(Office):
    """A group with Noor in it, whose erasure is checked against every key."""

    def __init__(self, system, folder):
        super().__init__(system, folder)
        self.pipeline = Pipeline("telegram", ["*"], self.store, system.settings(group_context=5))

    def message(self, text="", by="Sam", **fields):
        usual = {"chat": GROUP, "heard": "DIRECTLY"}
        message = super().message(text, by, **usual | fields)
        return replace(message, sender=NOOR) if by == "Noor" else message

    async def ask(self, *arguments, **fields):
        await self.say(*arguments, **fields)
        await self.at_rest()

    async def forget(self, person=NOOR.id, account="telegram"):
        registry = Registry(self.store, self.system.settings(), CATALOG)
        return await forget_person(registry, account, person)

    async def keys_with(self, *texts):
        forms = [*texts, *(base64.b64encode(text.encode()).decode() for text in texts)]
        everything = await stored(self.store.link)
        return [key for key, held in everything.items() if any(f in key + held for f in forms)]

    def index(self):
        return self.keys_with(SECRET, NOOR.name, f"'{NOOR.id}'", f'"{NOOR.id}"', f"\\t{NOOR.id}\\t")

    async def shed(self):
        for link in self.store.shards:
            keys = await link.command("KEYS", link.key("turn", "*"))
            for turn in {key.removeprefix(link.key("turn")).partition(":")[0] for key in keys}:
                await link.script("shed", turns=[turn], age=0, whole=True)

    async def model_was_asked(self, times):
        await until(lambda: len(self.model.requests) >= times)


@pytest.fixture
async def clinic(pipeline, tmp_path):
    """Its index is complete, so that an erasure finds only what was listed as it was stored."""
    clinic = Clinic(pipeline, tmp_path)
    for link in clinic.store.shards:
        await link.command("ZADD", link.key("person_index"), 0, "telegram\t", 0, "web\t")
    return clinic
