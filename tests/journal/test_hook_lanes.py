"""A search through the ways in which reads, sends and failures can interleave in a hook's lanes."""

import random

import pytest

from lastword_shared.model.events import entry_order
from lastword_shared.model.journal import Entry
from lastword_workers.journal.hooks import lanes as module

CAPACITY, PAGE, CHATS = 16, 4, "abcdef"


class Run:
    """The sink's steps, each taken by chance, with a list in the place of Redis."""

    def __init__(self, chance):
        chats = chance.choices(CHATS, [20, 5, 1, 1, 1, 1], k=300)
        self.journal = [
            Entry.of(f"{1 + n // 3}-{n % 3}", {"type": "tool.called", "chat": chat, "key": str(n)})
            for n, chat in enumerate(chats)
        ]
        self.chance, self.lanes = chance, module.Lanes(CAPACITY, lambda entries: None)
        self.unread, self.pending, self.in_flight, self.taken = [*self.journal], [], [], []
        self.refused, self.page = {"a"}, None

    def read(self):
        if self.page:  # A page's reply comes a step later, when lanes may have changed.
            self.lanes.refill(*self.page)
            self.page = None
        elif start := self.lanes.first_missed():
            page = [each for each in self.pending if entry_order(each.position) >= start][:PAGE]
            self.page = start, entry_order(page[-1].position) if page else None, page
        elif self.lanes.room >= PAGE:
            for entry in self.unread[:PAGE]:
                self.pending.append(self.unread.pop(0))
                self.lanes.add(entry)

    def send(self):
        if self.lanes.has_untried:
            self.in_flight.append(self.lanes.take_untried(newest=self.chance.random() < 0.5))
        elif self.lanes.has_retry(1):
            self.in_flight.append(self.lanes.take_retry())

    def answer(self):
        if not self.in_flight:
            return None
        lane = self.in_flight.pop(self.chance.randrange(len(self.in_flight)))
        if lane.key in self.refused or self.chance.random() < 0.2:
            return self.lanes.postpone(lane, "HTTP 500", self.chance.random())
        self.taken.append(self.lanes.advance(lane))
        self.pending.remove(self.taken[-1])

    def until_taken(self, count):
        for _ in range(50_000):
            self.chance.choice((self.read, self.send, self.answer))()
            held = sum(len(lane.entries) for lane in self.lanes._lanes.values())
            assert held <= CAPACITY + len(CHATS)
            if len(self.taken) == count:
                return
        pytest.fail("the lanes are stuck")


@pytest.mark.parametrize("seed", range(20))
def test_each_chat_gets_all_its_events_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr(module, "DEPTH", 5)
    run = Run(random.Random(seed))
    run.until_taken(sum(entry.chat != "a" for entry in run.journal))
    run.refused.clear()
    run.until_taken(len(run.journal))

    def by_chat(entries):
        return sorted(entries, key=lambda entry: entry.chat)

    assert by_chat(run.taken) == by_chat(run.journal)
    assert (run.lanes.room, run.lanes.longest_failing) == (CAPACITY, None)
