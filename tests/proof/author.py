"""Writes turns through the real writer, and keeps its own account of what they say.

Every word is unique, so a chat can be checked whatever its formatting and its page breaks.
"""

import itertools
import random
import re
from types import SimpleNamespace

from lastword_producer.writing.writer import Writer
from lastword_shared.model.events import Final, Tool
from lastword_shared.model.messages import File
from lastword_shared.store.turns.attempts import Closing

_FORMS = [
    *["{} "] * 6,
    *("{}\n", "{}\n\n", "**{}** ", "*{} ", "`{}` ", "\n```py\n{}\n", "\n- {} ", "\n> {} "),
    *("\n# {}\n", "[{}](https://example.org/a) ", "[{}](docs/a.md) ", "<{}> ", "~~{}~~ "),
    *("\n| {} | x |\n|---|---|\n", "{} 👨‍👩‍👧 ", "{} é̃ 漢字 ", "\u200b {} ", "\t{}\r\n", "{} \\"),
]


def words_in(text):
    return re.findall(r"w\d{4}", text)


class Author:
    def __init__(self, store, settings, attempt, origins):
        # Writing is flushed by hand here, so the publisher's timer is not needed.
        publisher = SimpleNamespace(
            store=store,
            limits=settings.limits,
            threshold=24,
            has_news=lambda writer, urgent: None,
            forget=lambda writer: None,
        )
        self.id = attempt.turn
        self.writer = Writer(publisher, attempt)
        self.closed, self.open, self.files = [], [], []
        self.ended = self.finished = False
        self.edits_refused_for = None
        self._origins = origins
        self._passage = object()
        self._calls = itertools.count()

    @property
    def words(self):
        return [*self.closed, *self.open, *self.files]

    def _word(self):
        word = f"w{len(self._origins):04d}"
        self._origins[word] = self, len(self.writer.closed_segments), self._passage
        return word

    def write(self, count, seed):
        dice, fresh = random.Random(seed), [self._word() for _ in range(count)]
        self.open += fresh
        self.writer.text("".join(dice.choice(_FORMS).format(word) for word in fresh))

    def think(self):
        self.writer.reasoning("Let me think. " * 3)

    def call_tool(self):
        self.closed, self.open = self.closed + self.open, []
        self.writer.segment()
        self.writer.tool(Tool(str(next(self._calls)), "lookup"))

    def retry(self):
        self.open, self._passage = [], object()
        self.writer.reset()

    async def attach(self):
        if len(self.files) < 2:
            self.files.append(self._word())
            await self.writer.file(File(f"{self.files[-1]}.txt", b"data"))

    async def finish(self, status):
        self.ended = self.finished = True
        await self.writer.finish(
            Closing(Final(self.writer.segments, status, tuple(self.writer.media)))
        )

    def die(self):
        self.ended = True
