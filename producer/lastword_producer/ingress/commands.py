"""What the commands and the Stop button do. Each method is safe to repeat."""

import asyncio
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lastword_shared.errors import Conflict, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.answer_words import NO_WORDS, YES_WORDS, folded
from lastword_shared.model.composing import sentences
from lastword_shared.model.turn import turn_id
from lastword_shared.model.usage import Cost, last_days, next_midnight
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import COMMANDS, Addressed, Message, StopDraft
from lastword_shared.redis.shards import unless_away
from lastword_shared.settings import Settings
from lastword_shared.settings.terms import Terms
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from .questions import accept_or_explain, as_text
from .replies import Replies

DAYS = 30


async def describe_usage(
    store: Store, settings: Settings, terms: Terms, account: str, person: str
) -> Notice:
    """Words the answer to `/usage`, which tells a person of their own usage only."""
    days = last_days(min(DAYS, settings.usage_days), settings.time_zone)
    costs = await asyncio.gather(*(store.usage.of_person(account, person, day) for day in days))
    said = Notice("usage.today", cost=_worded(costs[-1]))
    if len(days) > 1:
        lately = Notice("usage.lately", days=len(days), cost=_worded(sum(costs, Cost())))
        said = sentences(said, lately)
    if cap := terms.caps(settings.limits).user_tokens_per_day:
        left, when = max(0, cap - costs[-1].tokens), next_midnight(settings.time_zone)
        said = sentences(said, Notice("usage.left", cap=cap, left=left, when=when))
    return said


def _worded(cost: Cost) -> Notice:
    tokens = Notice("usage.tokens", count=cost.tokens)
    if cost.estimated_tokens:
        tokens = Notice("usage.about_tokens", count=cost.tokens)
    if cost.cached_tokens:
        tokens = Notice("usage.cached", tokens=tokens, count=cost.cached_tokens)
    return Notice("usage.cost", tokens=tokens, count=cost.turns)


GREETING = Notice("commands.greeting")
NOTHING_TO_RETRY = Notice("commands.nothing_to_retry")
NO_LONGER_KEPT = Notice("commands.no_longer_kept")
NO_USAGE = Notice("usage.unavailable")

_COMMAND = re.compile(rf"([/!])({'|'.join(COMMANDS)})(?:\s+|\Z)", re.IGNORECASE)
_SWITCH = {
    **dict.fromkeys([*YES_WORDS, "on", "true", "an", "ein", "вкл", "オン", "开"], True),
    **dict.fromkeys([*NO_WORDS, "off", "false", "aus", "выкл", "オフ", "关"], False),
}
_SWITCHED = {
    ("stream", True): Notice("commands.stream_on"),
    ("stream", False): Notice("commands.stream_off"),
    ("reasoning", True): Notice("commands.reasoning_on"),
    ("reasoning", False): Notice("commands.reasoning_off"),
}


class ChatCommand(NamedTuple):
    mark: str
    name: str
    words: str
    """All that follows it."""
    has_content: bool
    """Whether files or forwards come with it."""

    def __str__(self) -> str:
        return self.mark + self.name

    @property
    def has_more(self) -> bool:
        """Whether more comes with it than one word, such as `on` or `please`."""
        return self.has_content or len(self.words.split(maxsplit=1)) > 1

    @property
    def asks(self) -> bool:
        """Whether its message is a question too."""
        return self.name in ("new", "start") and bool(self.words or self.has_content)


def command_in(message: Message) -> ChatCommand | None:
    """Only the sender's own words can be a command. "/help me with this" is a question."""
    text = message.text.strip()
    if not (found := _COMMAND.match(text)) or found[2].lower() not in COMMANDS:
        return None
    has_content = bool(message.files or message.forwards or message.unreadable)
    command = ChatCommand(found[1], found[2].lower(), text[found.end() :], has_content)
    return None if command.name == "help" and command.has_more else command


def as_question(message: Message) -> Message:
    """The message without its `/new`. A `/start` stays, so the agent knows what its word is."""
    if not ((command := command_in(message)) and command.name == "new"):
        return message
    complete = message.complete

    async def completed() -> Message:
        return as_question(await complete()) if complete else message

    return replace(message, text=command.words, complete=completed if complete else None)


class CommandHandler:
    def __init__(self, store: Store, settings: Settings, terms: Terms, replies: Replies) -> None:
        self._store, self._settings, self._terms = store, settings, terms
        self._replies, self._voice, self._tell = replies, replies.voice, replies.tell

    async def obey(self, message: Message, command: ChatCommand) -> bool:
        """Returns whether the message is now to be asked as a question."""
        match command.name:
            case name if not self._voice.offers_command(name):
                await self._replies.note_ignored(message, "not_offered")
                if message.addressed is Addressed.DIRECTLY:  # Or it may be for another bot.
                    await self._tell(message, Notice("commands.not_offered", command=str(command)))
            case "new":
                return await self._start_afresh(message, command) and command.asks
            case "start":
                await self._greet(message, command)
                return command.asks
            case "stop":
                await self._stop(message)
                if command.has_more:
                    left = Notice("commands.rest_not_asked", command=str(command))
                    await self._tell(message, left, _key_beside(message))
            case _ if command.has_more:
                await self._tell(message, Notice("commands.goes_alone", command=str(command)))
            case "retry":
                await self._retry(message)
            case "stream" | "reasoning":
                await self._switch(message, command)
            case "usage":
                await self._usage(message)
            case "help":
                await self._help(message, command)
            case _:
                raise NotImplementedError("a command in COMMANDS has no case here")
        return False

    async def stop_draft(self, chat: Address, claim: StopDraft) -> None:
        for turn in await self._store.intake.open_turns(chat):
            if claim.shows(turn):
                await self._store.intake.stop(chat, turn=turn)

    async def _start_afresh(self, message: Message, command: ChatCommand) -> bool:
        language = self._replies.language_of(message)
        question = PlainQuestion(kind="new", reply_to=message.answer_to, language=language)
        key = _key_beside(message) if command.asks else message.key
        accepting = self._store.intake.accept(message.chat, question, key)
        return await accept_or_explain(self._store, self._replies, message, accepting)

    async def _greet(self, message: Message, command: ChatCommand) -> None:
        """The usual greeting asks for a message, so it does not go before an answer."""
        own = self._voice.greeting_for(message.language)
        if not command.asks:
            await self._tell(message, own or GREETING)
        elif own:
            await self._tell(message, own, _key_beside(message))

    async def _help(self, message: Message, command: ChatCommand) -> None:
        lines = [
            Notice("commands.line", command=command.mark + name, does=does)
            for name in self._voice.listed_commands
            if (does := COMMANDS[name])
        ]
        greeting = self._voice.greeting_for(message.language) or GREETING
        await self._tell(message, Notice("commands.help", greeting=greeting, commands=lines))

    async def _stop(self, message: Message) -> None:
        """Stops the sender's own turn, or else its prompts, or else any turn that is written."""
        chat, sender, key = message.chat, message.sender, message.key
        questions = await self._store.intake.unfinished(chat)
        own = next((each.turn for each in questions if each.sender == sender.id), None)
        if not own and await self._store.prompts.cancel_own(chat, sender.id, key):
            return
        verdict = await self._store.intake.stop(chat, turn=own, key=key)
        if verdict == "idle" and not await self._store.prompts.cancel_own(chat, sender.id):
            if not message.is_from_button:
                await self._tell(message, Notice("commands.nothing_to_stop"))
        elif verdict == "stopped" and questions and questions[0].sender not in ("", sender.id):
            name = as_text(sender.name or sender.id)
            skipped = Notice("commands.skipped", name=name)
            await self._tell(message, skipped if own else Notice("commands.stopped_by", name=name))

    async def _retry(self, message: Message) -> None:
        """Only one's own question is asked again, since its tools run in the asker's name."""
        chat, store = message.chat, self._store
        if not (turn := await store.retries.find_last(chat, message.sender.id)):
            return await self._tell(message, NOTHING_TO_RETRY)
        if turn.id == turn_id(str(chat), message.key):  # This is a repeat.
            return None
        try:
            asking = store.retries.ask_again(turn, message.key, by_asker=True)
            await accept_or_explain(store, self._replies, message, asking)
        except NotFound:
            await self._tell(message, NO_LONGER_KEPT)
        except Conflict:
            await self._tell(message, Notice("commands.staff_answer"))

    async def _usage(self, message: Message) -> None:
        chat, store = message.chat, self._store
        describe = partial(
            describe_usage, store, self._settings, self._terms, chat.account, message.sender.id
        )
        await self._tell(message, await unless_away(store.shards, chat, describe) or NO_USAGE)

    async def _switch(self, message: Message, command: ChatCommand) -> None:
        name, word = command.name, folded(command.words)
        if word and word not in _SWITCH:
            return await self._tell(message, Notice("commands.on_or_off", command=str(command)))
        defaults = {
            "stream": self._settings.streaming.by_default,
            "reasoning": self._settings.display.show_reasoning,
        }
        current = defaults | await self._store.intake.preferences(message.chat)
        on = _SWITCH.get(word, not current[name])
        await self._tell(message, _SWITCHED[name, on], preferences={name: on})


def _key_beside(message: Message) -> str:
    """The key of a second turn that one message makes."""
    return f"command:{turn_id(str(message.chat), message.key)}"
