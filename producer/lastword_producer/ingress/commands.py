"""What the commands and the Stop button do. Each method is safe to repeat."""

import asyncio
from functools import partial
from typing import NamedTuple

from lastword_shared.errors import Conflict, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.turn import turn_id
from lastword_shared.model.usage import Cost, last_days, next_midnight
from lastword_shared.platform.inbound import COMMAND, COMMANDS, Message, StopDraft
from lastword_shared.redis.shards import unless_away
from lastword_shared.settings import Settings
from lastword_shared.settings.terms import Terms
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from .questions import accept_or_explain, as_text

DAYS = 30


async def describe_usage(
    store: Store, settings: Settings, terms: Terms, account: str, person: str
) -> str:
    """It tells a person of their own usage only."""
    days = last_days(min(DAYS, settings.usage_days), settings.time_zone)
    costs = await asyncio.gather(*(store.usage.of_person(account, person, day) for day in days))
    lines = [f"Today you have used {_worded(costs[-1])}."]
    if len(days) > 1:
        lines.append(f"In the last {len(days)} days it was {_worded(sum(costs, Cost()))}.")
    if cap := terms.caps(settings.limits).user_tokens_per_day:
        left, when = max(0, cap - costs[-1].tokens), next_midnight(settings.time_zone)
        lines.append(f"Of your daily {cap:,} tokens, {left:,} are left. They are renewed {when}.")
    return " ".join(lines)


def _worded(cost: Cost) -> str:
    about = "about " if cost.estimated_tokens else ""
    cached = f" ({cost.cached_tokens:,} of them cached)" if cost.cached_tokens else ""
    turns = f"{cost.turns:,} turn{'' if cost.turns == 1 else 's'}"
    return f"{about}{cost.tokens:,} tokens{cached} in {turns}"


NOTHING_TO_RETRY = "You have asked nothing in this conversation that I could answer again."
NO_LONGER_KEPT = "I no longer have that question with its files. Please send it again."
STAFF_ANSWER = "Our staff have this chat, so I cannot answer again just now."
NO_USAGE = "I cannot look up your usage just now. Please try again in a minute."

_SWITCH = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


class ChatCommand(NamedTuple):
    mark: str
    name: str
    word: str


def command_in(message: Message) -> ChatCommand | None:
    """Only the sender's own words can be a command, and only if nothing comes with them."""
    found = COMMAND.fullmatch(message.text.strip())
    if not found or message.files or message.forwards or message.unreadable:
        return None
    return ChatCommand(found[1], found[2].lower(), (found[3] or "").lower())


class CommandHandler:
    def __init__(self, store: Store, settings: Settings, terms: Terms) -> None:
        self._store, self._settings, self._terms = store, settings, terms

    async def obey(self, message: Message) -> None:
        match command_in(message):
            case ChatCommand(name="new"):
                question = PlainQuestion(kind="new", reply_to=message.answer_to)
                accepting = self._store.intake.accept(message.chat, question, message.key)
                await accept_or_explain(self._store, message, accepting)
            case ChatCommand(name="stop"):
                await self._stop(message)
            case ChatCommand(name="retry"):
                await self._retry(message)
            case ChatCommand(name="stream" | "reasoning") as command:
                await self._switch(message, command)
            case ChatCommand(name="usage"):
                await self._usage(message)
            case ChatCommand(mark, name="help" | "start"):
                lines = [f"{mark}{name}: {line}" for name, line in COMMANDS.items() if line]
                greeting = "Send me a message and I will answer it."
                await self._tell(message, "\n".join([greeting, "", *lines]))
            case _:
                raise NotImplementedError("a command in COMMANDS has no case here")

    async def stop_draft(self, chat: Address, claim: StopDraft) -> None:
        for turn in await self._store.intake.open_turns(chat):
            if claim.shows(turn):
                await self._store.intake.stop(chat, turn=turn)

    async def _stop(self, message: Message) -> None:
        """Stops the sender's own turn, or else its prompts, or else any turn that is written."""
        chat, sender, key = message.chat, message.sender, message.key
        questions = await self._store.intake.unfinished(chat)
        own = next((each.turn for each in questions if each.sender == sender.id), None)
        if not own and await self._store.prompts.cancel_own(chat, sender.id, key):
            return
        verdict = await self._store.intake.stop(chat, turn=own, key=key)
        if verdict == "idle" and not await self._store.prompts.cancel_own(chat, sender.id):
            await self._tell(message, "There is nothing to stop.")
        elif verdict == "stopped" and questions and questions[0].sender not in ("", sender.id):
            name = as_text(sender.name or sender.id)
            skipped = f"I will skip the question from {name}."
            await self._tell(message, skipped if own else f"{name} stopped the answer.")

    async def _retry(self, message: Message) -> None:
        """Only one's own question is asked again, since its tools run in the asker's name."""
        chat, store = message.chat, self._store
        if not (turn := await store.retries.find_last(chat, message.sender.id)):
            return await self._tell(message, NOTHING_TO_RETRY)
        if turn.id == turn_id(str(chat), message.key):  # This is a repeat.
            return None
        try:
            asking = store.retries.ask_again(turn, message.key, by_asker=True)
            await accept_or_explain(store, message, asking)
        except NotFound:
            await self._tell(message, NO_LONGER_KEPT)
        except Conflict:
            await self._tell(message, STAFF_ANSWER)

    async def _usage(self, message: Message) -> None:
        chat, store = message.chat, self._store
        describe = partial(
            describe_usage, store, self._settings, self._terms, chat.account, message.sender.id
        )
        await self._tell(message, await unless_away(store.shards, chat, describe) or NO_USAGE)

    async def _switch(self, message: Message, command: ChatCommand) -> None:
        mark, name, word = command
        if word and word not in _SWITCH:
            return await self._tell(message, f"Write {mark}{name} on, or {mark}{name} off.")
        defaults = {
            "stream": self._settings.streaming.by_default,
            "reasoning": self._settings.display.show_reasoning,
        }
        current = defaults | await self._store.intake.preferences(message.chat)
        on = _SWITCH.get(word, not current[name])
        what = "Streaming" if name == "stream" else "Reasoning"
        text = f"{what} is now {'on' if on else 'off'} in this chat."
        await self._store.intake.notify(
            message.chat, text, message.key, {name: on}, about=message.sender.id
        )

    async def _tell(self, message: Message, text: str) -> None:
        await self._store.intake.notify(message.chat, text, message.key, about=message.sender.id)
