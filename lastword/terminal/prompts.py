"""The prompts that wait in the terminal's chat. They are shown one at a time, and a key decides."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from lastword_shared.errors import NotFound
from lastword_shared.model.address import Address, Person
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    Choice,
    Decision,
    Prompt,
    choice_in,
    marks_of,
)
from lastword_shared.redis.outage import retry_redis
from lastword_shared.store import Store
from lastword_shared.tasks import wait_for
from .safe import one_line
from .view import markdown_rows, note_rows

USER = Person("user")
LOOK_SECONDS = 1
"""A prompt may also expire, or be decided from another window."""

KEY_SECONDS = 1
"""A key decides once nothing has followed it for so long, since it may start a question."""

_KEYS = {APPROVE: "y", DENY: "n"}
_ROUTES = {"api": " (over the API)", "command": " (by the operator's command)"}


class PromptDesk:
    def __init__(
        self,
        store: Store,
        chat: Address,
        show: Callable[[list[Text]], None],
        width: Callable[[], int],
        take_line: Callable[[str], bool],
    ) -> None:
        """`take_line` empties the line that is being typed if it is this text, and tells if so."""
        self._take_line = take_line
        self._store, self._chat, self._show, self._width = store, chat, show, width
        self.prompt: Prompt | None = None
        """This one is on the screen and has no decision."""
        self._chosen: Choice | None = None
        self._key_timer: asyncio.TimerHandle | None = None
        self._pressed, self._looking = asyncio.Event(), asyncio.Lock()

    def live_rows(self, width: int) -> list[Text]:
        if not self.prompt or self._chosen:
            return []
        choices = zip(marks_of(self.prompt), self.prompt.choices, strict=True)
        ways = [f"[{_KEYS.get(choice, mark)}] {one_line(choice.label)}" for mark, choice in choices]
        if self.prompt.takes_text:
            ways.append("Type your answer, and press Enter.")
        return note_rows("   ".join(ways), width, "bold yellow")

    def note_key(self, key: str) -> None:
        """Hears of the key that starts a line. Where any words would do, only Enter ends them."""
        if self._key_timer:
            self._key_timer.cancel()
        if self.prompt and not self.prompt.takes_text and choice_in(key, self.prompt):
            loop = asyncio.get_running_loop()
            self._key_timer = loop.call_later(KEY_SECONDS, self._take_key, key, self.prompt)

    def choose(self, line: str) -> bool:
        """Decides the prompt on the screen if the whole line names a choice, and tells if so."""
        if not self.prompt or self._chosen:
            return False
        self._chosen = choice_in(line, self.prompt)
        self._pressed.set()
        return self._chosen is not None

    def _take_key(self, key: str, prompt: Prompt) -> None:
        if self.prompt is prompt and self._take_line(key):
            self.choose(key)

    async def run(self) -> None:
        while True:
            await wait_for(self._pressed, LOOK_SECONDS)
            self._pressed.clear()
            await self.show_outcome()

    async def show_open(self) -> None:
        """Shows the oldest prompt that waits, unless one is on the screen."""
        async with self._looking:
            await retry_redis(self._show_next)

    async def show_outcome(self) -> None:
        """If the prompt on the screen is decided by now, says how, and shows the next."""
        async with self._looking:
            if self.prompt and (outcome := await retry_redis(self._settle)):
                self.prompt = self._chosen = None
                self._show(note_rows(outcome, self._width()))
                await retry_redis(self._show_next)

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
        case Decision(text=text, means=means):
            return f"→ {prompt.chosen.label if prompt.chosen else text}{_ROUTES.get(means, '')}"
