"""Decides whether a message is meant for the bot, and takes the bot's name out of it."""

import re

from aiogram.types import Message, User

from lastword_producer.ingress.reception import COMMANDS

_COMMAND = re.compile(r"/(?P<name>\w+)(?:@(?P<bot>\w+))?(?!\S)")
_VERBATIM = ("code", "pre", "url", "email")


def is_from_a_person(message: Message) -> bool:
    sender = message.from_user
    return sender is not None and not sender.is_bot and not message.is_automatic_forward


def text_for(bot: User, message: Message) -> str | None:
    """What the message says to the bot; None if it is meant for someone else."""
    text, username = message.text or message.caption or "", (bot.username or "").lower()
    if command := _COMMAND.match(text):
        if command["bot"]:
            is_ours = command["bot"].lower() == username
            return f"/{command['name']}{text[command.end() :]}" if is_ours else None
        if command["name"].lower() in COMMANDS:
            return text
    for mention in re.finditer(rf"(?<![\w/@])@{re.escape(username)}\b[,:]? ?", text, re.IGNORECASE):
        if not _is_verbatim(message, text[: mention.start()]):
            return text[: mention.start()] + text[mention.end() :]
    return text if message.chat.type == "private" or _replies_to(bot, message) else None


def _is_verbatim(message: Message, before: str) -> bool:
    offset = len(before.encode("utf-16-le", "surrogatepass")) // 2
    return any(
        entity.type in _VERBATIM and entity.offset <= offset < entity.offset + entity.length
        for entity in message.entities or message.caption_entities or ()
    )


def _replies_to(bot: User, message: Message) -> bool:
    target = message.reply_to_message
    # Every message in a topic replies to the one that created it, which may be the bot's.
    if target is None or target.forum_topic_created:
        return False
    return target.from_user is not None and target.from_user.id == bot.id
