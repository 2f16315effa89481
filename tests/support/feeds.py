"""Seeded lives of a web chat, as the events of its feeds beside what a page should then show."""

import asyncio
import json
import random

from lastword_platforms.web.entries import answer_entry, question_entry
from lastword_platforms.web.patches import Encoder
from lastword_shared.model.address import Address, Person
from lastword_shared.store.hosted.chats import Changes
from lastword_shared.text.body import Body, Button, Layout
from lastword_shared.text.pager import Pager

LAYOUT = Layout("blocks", 8000, max_spans=500)
_PIECES = [
    *("word ", "words ", "word " * 8, "😀", "😁 ", "👩‍👩‍👧", "日本語", '"\\', "\u2028"),
    *("**", "**", "*", "`", "[link", "](https://a.example)", "\n", "\n\n", "\n# ", "\n- ", "\n> "),
    *("\n```py\n", "\n\n| a | b |\n|---|--:|\n", "| 😀 ", " |\n", "\n---\n"),
]
_THUMB = Button("👍", "f:t:up", "feedback")


def entry_of(markdown):
    """The stored form of an answer's last page."""
    return answer_entry((Pager(LAYOUT).pages(markdown) or [Body("…")])[-1])


async def connections(store, seed, steps=60):
    """Changes a chat at random while a page that is often behind reads it. Returns a list for each
    of its connections, of each event with the entries that were stored when it was read."""
    dice, chat = random.Random(seed), Address("web", f"chat{seed}")
    life, made = _Life(store, chat, dice), []
    for step in range(steps):
        await life.change()
        if not step or dice.random() < 0.05:
            changes, encoder = Changes(), Encoder()
            made.append([])
        if dice.random() < 0.05:
            encoder.forget()
        if dice.random() < 0.7:
            changes = await store.hosted.read(chat, changes)
            event = json.loads(json.dumps(encoder.encode(changes)))
            made[-1].append({"event": event, "stored": await life.stored()})
    return made


class _Life:
    def __init__(self, store, chat, dice):
        self._hosted, self._chat, self._dice = store.hosted, chat, dice
        self._link = store.shards.of_chat(chat)
        self._texts = {}

    async def stored(self):
        entries = (await self._hosted.read(self._chat, Changes())).entries
        return [
            {"id": each.id, "place": each.place, **json.loads(each.content)}
            | ({"turn": each.turn} if each.turn else {})
            for each in sorted(entries, key=lambda each: each.place)
        ]

    async def change(self):
        changes = {
            self._grow: 30,
            self._revise: 8,
            self._press: 1,
            self._ask: 1,
            self._remove: 2,
            self._end_turn: 1,
            self._erase: 0.5,
        }
        (change,) = self._dice.choices(list(changes), list(changes.values()))
        await change(self._dice.choices("abc", (8, 2, 1))[0])

    def _words(self):
        return "".join(self._dice.choices(_PIECES, k=self._dice.randrange(4)))

    async def _write(self, entry, text):
        await self._link.command("ZADD", self._key("open"), 1, "t")
        self._texts[entry] = text
        if not await self._hosted.replace(self._chat, entry, entry_of(text)):
            await self._hosted.add(self._chat, entry, entry_of(text), turn=self._dice.choice("tu"))

    async def _grow(self, entry):
        await self._write(entry, self._texts.get(entry, "") + self._words())

    async def _revise(self, entry):
        text = self._texts.get(entry, "")
        start = self._dice.randint(0, len(text))
        end = start + self._dice.choice((0, 2, len(text)))
        await self._write(entry, text[:start] + self._words() + text[end:])

    async def _press(self, entry):
        await self._hosted.replace(self._chat, entry, answer_entry(Body("Ok", buttons=(_THUMB,))))

    async def _ask(self, entry):
        question = question_entry(Person("ann"), self._words(), is_asked=True)
        await self._hosted.add(self._chat, f"q_{entry}", question, author="ann")

    async def _remove(self, entry):
        await self._hosted.remove(self._chat, entry)

    async def _end_turn(self, _):
        await self._link.command("DEL", self._key("open"))

    async def _erase(self, _):
        """Takes the chat away at once, as its expiry does."""
        await self._link.command(
            "DEL", *map(self._key, ("hosted", "hosted_order", "hosted_changes"))
        )
        await asyncio.sleep(0.003)  # Revisions follow the clock.

    def _key(self, name):
        return self._link.key(name, str(self._chat))
