"""Keeps the bot's command menu in step with its account, in each language."""

import asyncio
import logging
import zlib

import orjson
from aiogram.exceptions import TelegramRetryAfter
from aiogram.methods import DeleteMyCommands, SetMyCommands
from aiogram.types import BotCommand

from lastword_shared.notices import LANGUAGES
from lastword_shared.platform.inbound import command_menu
from lastword_shared.platform.source import Inlet
from . import TelegramSettings
from .client import ERRORS, BotClient

log = logging.getLogger(__name__)

LINE_CHARACTERS = 256

_CURSOR = "menus"
"""A checksum of the menus that were last set, so that a restart need not set them all again."""


async def set_menus(name: str, account: TelegramSettings, client: BotClient, inlet: Inlet) -> None:
    """Telegram shows the default menu to those whose language has none of its own."""
    default = command_menu(account)
    menus = {language: command_menu(account, language) for language in LANGUAGES}
    checksum = str(zlib.crc32(orjson.dumps([account.identity, menus])))
    try:
        await _set(client, default)
        if (await inlet.cursors()).get(_CURSOR) != checksum:
            for language, menu in menus.items():
                await _set(client, {} if menu == default else menu, language)
            await inlet.save_cursor(_CURSOR, checksum)
    except ERRORS as error:
        log.info("%s: the command menu was not set: %s", name, client.explain(error))


async def _set(client: BotClient, menu: dict[str, str], language: str | None = None) -> None:
    commands = [
        BotCommand(command=name, description=line[:LINE_CHARACTERS]) for name, line in menu.items()
    ]
    method = (
        SetMyCommands(commands=commands, language_code=language)
        if commands
        else DeleteMyCommands(language_code=language)
    )
    while True:
        try:
            await client.bot(method)
            return
        except TelegramRetryAfter as pause:
            await asyncio.sleep(pause.retry_after)
