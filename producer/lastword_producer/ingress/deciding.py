"""Checks the presses and typed replies that would decide a prompt. Each step is safe to repeat."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from lastword_shared.errors import LimitExceeded, NotFound
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.asking import choice_in, code_of
from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.people import Person
from lastword_shared.protocol.prompts import Decision, Prompt, read_button_value
from lastword_shared.seam.inbound import Message
from lastword_shared.store import Store
from lastword_shared.store.prompts import Asked
from lastword_shared.store.records import turn_id

CLOCK_SECONDS = 2
"""A platform's clock may be this far behind that of Redis, its rounding included."""
NAME_CHARACTERS = 128

GONE = "This question is no longer open."
NOT_YOURS = "This question is for someone else to answer."
TOO_LATE = "This was decided already."
WHICH = "Several questions wait. Please reply again, and end with the code of the one you mean: {}."

_CODE = re.compile(r"#[0-9a-f]{4}\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Deciding:
    store: Store
    allows: Callable[[str, Address], Awaitable[bool]]

    async def press(self, chat: Address, person: Person | None, value: str) -> str:
        """Returns what to tell the person who pressed, which is nothing if their choice counts."""
        prompt_id, place = read_button_value(value) or ("", 0)
        asked = await self.store.prompts.get(prompt_id)
        if not (asked and _is_shown_in(asked, chat) and place < len(asked.prompt.choices)):
            return GONE
        if not (person and asked.prompt.allows(person.id) and await self.allows(person.id, chat)):
            return NOT_YOURS
        choice, key = asked.prompt.choices[place], turn_id(str(chat), f"{person.id[:99]} {value}")
        decision = Decision("answered", "press", choice.id, by=_stored(person), key=key)
        return await self._decide(asked.prompt, decision)

    async def replies(self, message: Message) -> list[tuple[Prompt, Decision]]:
        """The open prompts that a message could answer, each with the decision that it makes."""
        if message.files or message.forwards or not message.text.strip():
            return []
        prompts = [
            asked.prompt
            for asked in await self.store.prompts.open_in(message.chat)
            # What was written before the question was there cannot be its answer.
            if message.sent_at > asked.asked_at - CLOCK_SECONDS
            and asked.prompt.allows(message.sender.id)
            and not asked.prompt.ask_in
        ]
        text, prompts = _narrowed(message, prompts)
        key = turn_id(str(message.chat), message.key)
        chosen = [(p, choice) for p in prompts if (choice := choice_in(text, p))]
        if chosen:
            return [(p, Decision("answered", "reply", c.id, key=key)) for p, c in chosen]
        written = Decision("answered", "reply", text=valid_text(text), key=key)
        return [(prompt, written) for prompt in prompts if prompt.takes_text and text]

    async def reply(
        self, message: Message, sender: Person, replies: Sequence[tuple[Prompt, Decision]]
    ) -> None:
        if len(replies) > 1:
            notice = WHICH.format(", ".join(f"`{code_of(prompt)}`" for prompt, _ in replies))
        else:
            prompt, decision = replies[0]
            notice = await self._decide(prompt, replace(decision, by=_stored(sender)))
        if notice:
            await self.store.intake.notify(message.chat, notice, message.key)

    async def _decide(self, prompt: Prompt, decision: Decision) -> str:
        try:
            counts, asked = await self.store.prompts.decide(prompt.id, decision)
        except NotFound:
            return GONE
        except LimitExceeded as limit:
            return f"That is too long: {limit}."
        if counts:
            return ""
        earlier = asked.prompt.decision
        return TOO_LATE if earlier and earlier.outcome == "answered" else GONE


def _is_shown_in(asked: Asked, chat: Address) -> bool:
    """Platforms differ in which thread they name for a press, so only the room must be the same.

    Where a thread is a channel of its own, a chat may also be named by that thread alone.
    """
    shown = Address.parse(asked.chat)
    is_the_thread = (shown.account, shown.chat) == (chat.account, chat.thread)
    return not asked.prompt.ask_in and (shown.room == chat.room or is_the_thread)


def _narrowed(message: Message, prompts: list[Prompt]) -> tuple[str, list[Prompt]]:
    """The reply without its code, and the prompts that the code or a quoted message leaves."""
    text = message.text.strip()
    found = _CODE.search(text.rstrip("`"))
    if found and (named := [p for p in prompts if code_of(p) == found[0].lower()]):
        return text[: found.start()].rstrip("` \n"), named
    quoted = message.reply_to.text if message.reply_to and message.reply_to.by_bot else ""
    if code := re.search(r"end with `?(#[0-9a-f]{4})`?\.\s*\Z", quoted):
        return text, [prompt for prompt in prompts if code_of(prompt) == code[1]]
    return text, prompts


def _stored(person: Person) -> Person:
    return Person(person.id, valid_text(person.name[:NAME_CHARACTERS]))
