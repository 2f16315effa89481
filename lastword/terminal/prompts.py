"""The prompts that wait in the terminal's chat. They are shown one at a time, and a key decides."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from lastword.terminal.safe import one_line
from lastword.terminal.view import markdown_rows, note_rows
from lastword_shared.errors import NotFound
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.asking import choice_in, marks_of
from lastword_shared.protocol.people import Person
from lastword_shared.protocol.prompts import APPROVE, DENY, Choice, Decision, Prompt
from lastword_shared.runtime.role import wait_for
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

USER = Person("user")
LOOK_SECONDS = 1
"""A prompt may also expire, or be decided from another window."""

WORD_SECONDS = 1
"""Someone who types `yes` or `no` decides with its first letter, and has this long to end it."""

_REST_OF_WORD = {"y": "es", "n": "o"}
_KEYS = {APPROVE: "y", DENY: "n"}


class PromptDesk:
    def __init__(
        self,
        store: Store,
        chat: Address,
        show: Callable[[list[Text]], None],
        width: Callable[[], int],
    ) -> None:
        self._store, self._chat, self._show, self._width = store, chat, show, width
        self.prompt: Prompt | None = None
        """This one is on the screen and has no decision."""
        self._chosen: Choice | None = None
        self._rest, self._rest_until = "", 0.0
        self._pressed, self._looking = asyncio.Event(), asyncio.Lock()

    def live_rows(self, width: int) -> list[Text]:
        if not self.prompt or self._chosen:
            return []
        choices = zip(marks_of(self.prompt), self.prompt.choices, strict=True)
        ways = [f"[{_KEYS.get(choice, mark)}] {one_line(choice.label)}" for mark, choice in choices]
        if self.prompt.takes_text:
            ways.append("Type your answer, and press Enter.")
        return note_rows("   ".join(ways), width, "bold yellow")

    def press(self, key: str) -> bool:
        """Tells whether the key is a choice. Where any words would do, it may be their start."""
        if self._rest.startswith(key.lower()) and time.monotonic() < self._rest_until:
            self._rest = self._rest[1:]
            return True
        if not self.prompt or self.prompt.takes_text or self._chosen:
            return False
        self._chosen = choice_in(key, self.prompt)
        if self._chosen:
            self._rest = _REST_OF_WORD.get(key.lower(), "")
            self._rest_until = time.monotonic() + WORD_SECONDS
            self._pressed.set()
        return self._chosen is not None

    async def run(self) -> None:
        while True:
            await wait_for(self._pressed, LOOK_SECONDS)
            self._pressed.clear()
            await self.show_outcome()

    async def show_open(self) -> None:
        """Shows the oldest prompt that waits, unless one is on the screen."""
        async with self._looking:
            await patiently(self._show_next)

    async def show_outcome(self) -> None:
        """If the prompt on the screen is decided by now, says how, and shows the next."""
        async with self._looking:
            if self.prompt and (outcome := await patiently(self._settle)):
                self.prompt = self._chosen = None
                self._show(note_rows(outcome, self._width()))
                await patiently(self._show_next)

    async def _settle(self) -> str:
        assert self.prompt
        with suppress(NotFound):
            if self._chosen:
                decision = Decision("answered", "terminal", self._chosen.id, by=USER)
                await self._store.prompts.decide(self.prompt.id, decision)
            return _outcome((await self._store.prompts.require(self.prompt.id)).prompt)
        return "→ This question is no longer kept."

    async def _show_next(self) -> None:
        if not self.prompt and (waiting := await self._store.prompts.open_in(self._chat)):
            self.prompt, width = waiting[0].prompt, self._width()
            detail = note_rows(self.prompt.detail, width, "") if self.prompt.detail else []
            self._show([*markdown_rows(self.prompt.text, width), *detail])


def _outcome(prompt: Prompt) -> str:
    match prompt.decision:
        case None:
            return ""
        case Decision(outcome="expired"):
            return "→ Nobody answered in time."
        case Decision(outcome="cancelled"):
            return "→ This was cancelled."
        case Decision(text=text):
            return f"→ {prompt.chosen.label if prompt.chosen else text}"
