"""Decides whether a message is meant for the bot, and takes the bot's mention out of it."""

import re
from collections.abc import Callable

from discord import DMChannel, Message, MessageType, Thread

from lastword_producer.ingress.reception import COMMAND, Incoming
from lastword_shared.protocol.address import Address

CUT_UNITS = 1800
"""A paste is cut at a break before 2000 UTF-16 units, so the first part may be shorter."""


class Addressing:
    def __init__(self, account: str, allows: Callable[[str], bool]) -> None:
        self._account, self._allows = account, allows

    def read(self, message: Message, bot: int) -> Incoming | None:
        """None if the message is not a person's."""
        if not _is_from_a_person(message):
            return None
        sender = str(message.author.id)
        # A bystander who did not call on the bot is not told that they may not use it.
        implied = self._allows(sender) and _goes_without_saying(message, bot)
        units = len(message.content.encode("utf-16-le", "surrogatepass")) // 2
        return Incoming(
            self._address(message),
            key=str(message.id),
            sender=sender,
            text=_text(message, bot),
            reply_to="" if _is_direct(message) else str(message.id),
            may_continue=units >= CUT_UNITS,
            sent_at=message.created_at.timestamp(),
            overheard=not (implied or _calls_on(message, bot)),
        )

    def _address(self, message: Message) -> Address:
        channel = message.channel
        # An answer goes to the parent if its thread is gone, so a private thread names none.
        if isinstance(channel, Thread) and not channel.is_private():
            return Address(self._account, str(channel.parent_id), str(channel.id))
        return Address(self._account, str(channel.id))


def _is_from_a_person(message: Message) -> bool:
    is_said = message.type in (MessageType.default, MessageType.reply)
    return is_said and not (message.author.bot or message.author.system or message.webhook_id)


def _is_direct(message: Message) -> bool:
    return isinstance(message.channel, DMChannel)


def _calls_on(message: Message, bot: int) -> bool:
    if _is_direct(message) or bot in [user.id for user in message.mentions]:
        return True
    return bool(_own_roles(message, bot)) or (_replied_to(message) == bot and _is_legible(message))


def _goes_without_saying(message: Message, bot: int) -> bool:
    """A command, or talk in a thread that the bot takes part in and to nobody else."""
    if COMMAND.fullmatch(message.content.strip()):
        return True
    takes_part = isinstance(message.channel, Thread) and message.channel.me is not None
    for_another = message.mentions or _replied_to(message) not in (None, bot, message.author.id)
    return takes_part and _is_legible(message) and not for_another


def _is_legible(message: Message) -> bool:
    """Without the Message Content intent, a message that pings nobody comes empty."""
    return bool(message.content or message.attachments)


def _replied_to(message: Message) -> int | None:
    target = message.reference.resolved if message.reference else None
    return target.author.id if isinstance(target, Message) else None


def _own_roles(message: Message, bot: int) -> list[int]:
    """The bot's role has the bot's name, so people pick it from the list by mistake."""
    return [role.id for role in message.role_mentions if role.tags and role.tags.bot_id == bot]


def _text(message: Message, bot: int) -> str:
    own = "|".join([f"!?{bot}", *(f"&{role}" for role in _own_roles(message, bot))])
    text = re.sub(rf"<@(?:{own})>[,:]? ?", "", message.content, count=1)
    names = {str(user.id): f"@{user.display_name}" for user in message.mentions}
    text = re.sub(r"<@!?([0-9]+)>", lambda found: names.get(found[1], found[0]), text)
    forwarded = [snapshot.content for snapshot in message.message_snapshots]
    return "\n\n".join(filter(None, [text, *forwarded]))
