"""What happens to a person's message, on any platform: who may ask, commands, and refusals."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from redis.exceptions import RedisError

from lastword_producer.ingress.cuts import PASTE_SECONDS, Cuts
from lastword_shared.errors import InboxFull, LimitExceeded, Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.intake import Question
from lastword_shared.store.records import turn_id

log = logging.getLogger(__name__)

IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
COMMANDS = {
    "new": "Forget our conversation",
    "stop": "Stop the answer that I am writing",
    "stream": "Show answers as they are written: on or off",
    "reasoning": "Show my reasoning: on or off",
    "help": "List the commands",
    "start": "",
}
"""Each command, with its line in a platform's menu if it has one."""

# Slack and Discord keep `/` for their own commands, so `!` works too.
COMMAND = re.compile(rf"([/!])({'|'.join(COMMANDS)})(?:\s+(\S+))?", re.IGNORECASE)
_SWITCH = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


@dataclass(frozen=True, slots=True)
class Incoming:
    """A person's message, with the bot's own mention taken out."""

    chat: Address
    key: str
    """The same for each delivery of this message, and for no other in the chat."""
    sender: str
    text: str = ""
    reply_to: str = ""
    """The platform's id of the message, where the answer should be a reply to it."""
    files: Sequence[File] = ()
    problem: str = ""
    """A sentence on why the message cannot be read. The sender gets it in place of an answer."""
    may_continue: bool = False
    """Whether it is so long that the client may have cut it, with the rest to follow."""
    sent_at: float = 0
    """By the platform's clock."""
    overheard: bool = False
    """It does not call on the bot, so it counts only as the rest of a paste."""


@dataclass(frozen=True)
class Reception:
    """Its methods raise `Unavailable` if nothing could be stored, and are safe to repeat."""

    store: Store
    settings: Settings
    allowed_users: Collection[str]
    by_webhook: bool = False
    """Whether other replicas may hear some of the account's messages."""
    _cuts: Cuts = field(default_factory=Cuts, init=False)

    def allows(self, sender: str) -> bool:
        """Ask before downloading a sender's files."""
        return "*" in self.allowed_users or sender in self.allowed_users

    def screen(self, message: Incoming, written_in: Address | None = None) -> Incoming | None:
        """Takes each message as it is heard, and gives what to `receive`, with no call to Redis.

        In a group, only the first part of a paste holds the mention. `written_in` is for a message
        that would start a chat of its own: the rest of a paste belongs in that of the first part.
        """
        if not self.allows(message.sender):
            return None if message.overheard else message
        writer = (written_in or message.chat, message.sender)
        if chat := self._cuts.chat_of_paste(writer, message.sent_at):
            message = replace(message, chat=chat, overheard=False)
        if message.overheard:
            began_elsewhere = self.by_webhook and not self._cuts.heard_lately(writer)
            return message if began_elsewhere and message.text and not written_in else None
        if message.may_continue:
            self._cuts.open(writer, message.sent_at, message.chat)
        else:
            self._cuts.close(writer, message.sent_at)
        return message

    async def receive(self, message: Incoming) -> None:
        chat = message.chat
        async with _or_unavailable(chat):
            if not message.overheard or await self.store.intake.awaits_rest(chat, message.sender):
                await self._receive(message)

    async def has_stored(self, message: Incoming) -> bool:
        async with _or_unavailable(message.chat):
            return bool(await self.store.turns.state(turn_id(str(message.chat), message.key)))

    async def is_answering(self, chat: Address) -> bool:
        async with _or_unavailable(chat):
            return bool(await self.store.intake.open_turns(chat))

    async def stop_matching(self, chat: Address, is_meant: Callable[[str], bool]) -> None:
        """Stops the open turn that a press of a platform's own Stop button means."""
        async with _or_unavailable(chat):
            for turn in await self.store.intake.open_turns(chat):
                if is_meant(turn):
                    await self.store.intake.stop(chat, turn=turn)

    async def _receive(self, message: Incoming) -> None:
        if not self.allows(message.sender):
            await self.store.intake.notify(
                message.chat,
                f"You are not on this bot's list of users. Your id is `{message.sender}`; "
                "its owner can add that to `allowed_users`.",
                key=f"refused:{message.sender}",
            )
        elif message.problem:
            await self._tell(message, message.problem)
        elif not message.files and (command := COMMAND.fullmatch(message.text.strip())):
            await self._obey(message, command[1], command[2].lower(), (command[3] or "").lower())
        else:
            await self._ask(message)

    async def _obey(self, message: Incoming, mark: str, command: str, word: str) -> None:
        if command == "new":
            await self._accept(message, Question(kind="new", reply_to=message.reply_to))
        elif command == "stop":
            if await self.store.intake.stop(message.chat, key=message.key) == "idle":
                await self._tell(message, "There is nothing to stop.")
        elif command in ("stream", "reasoning"):
            await self._switch(message, mark, command, word)
        else:
            lines = (f"{mark}{name}: {line}" for name, line in COMMANDS.items() if line)
            await self._tell(
                message, "\n".join(["Send me a message and I will answer it.", "", *lines])
            )

    async def _switch(self, message: Incoming, mark: str, name: str, word: str) -> None:
        if word and word not in _SWITCH:
            return await self._tell(message, f"Write {mark}{name} on, or {mark}{name} off.")
        defaults = {
            "stream": self.settings.streaming.by_default,
            "reasoning": self.settings.display.show_reasoning,
        }
        current = defaults | await self.store.intake.preferences(message.chat)
        on = _SWITCH.get(word, not current[name])
        what = "Streaming" if name == "stream" else "Reasoning"
        text = f"{what} is now {'on' if on else 'off'} in this chat."
        await self.store.intake.notify(message.chat, text, message.key, {name: on})

    async def _ask(self, message: Incoming) -> None:
        texts, images = [message.text.strip()], []
        for file in message.files:
            if file.mime in IMAGE_TYPES:
                images.append(file)
            elif (content := _as_text(file.data)) is not None:
                texts.append(f"The file {file.name!r}:\n\n{content}")
            else:
                return await self._tell(message, "I can read photos and text files, and no others.")
        text = "\n\n".join(filter(None, texts))
        if not text and not images:
            return await self._tell(message, "Write a question, and I will answer it.")
        hold = PASTE_SECONDS if message.may_continue else 0
        question = Question(text, "question", images, message.sender, message.reply_to, hold)
        await self._accept(message, question)

    async def _accept(self, message: Incoming, question: Question) -> None:
        try:
            await self.store.intake.accept(message.chat, question, message.key)
        except InboxFull as full:
            # One notice for each turn that the inbox waits on, or a flood would be echoed.
            head = (await self.store.intake.open_turns(message.chat))[:1]
            text = f"I left out what you sent last: {full}. Send it again when I have caught up."
            await self.store.intake.notify(message.chat, text, f"full:{head}")
        except LimitExceeded as error:
            await self._tell(message, f"That is too much for me: {error}.")

    async def _tell(self, message: Incoming, text: str) -> None:
        await self.store.intake.notify(message.chat, text, message.key)


@asynccontextmanager
async def _or_unavailable(chat: Address) -> AsyncIterator[None]:
    try:
        yield
    except RedisError as error:  # whatever the cause, the platform must not be told "stored"
        log.error("Redis refused a message: %s", error, extra={"chat": str(chat)})
        await asyncio.sleep(1)
        raise Unavailable("Redis refused the message") from None


def _as_text(data: bytes) -> str | None:
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text
