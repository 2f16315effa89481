"""Puts a chat together: its settings, its Redis, its voice, and a prompt or a pipe."""

import asyncio
import re
import secrets
import sys
from functools import partial
from typing import TextIO

from lastword.cli.stdio import input_chunks
from lastword.local.own_redis import with_prefix_of, with_redis
from lastword.local.stack import ECHO_NOTICE
from lastword.settings import CATALOG, load_settings
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.settings import Settings
from lastword_shared.settings.schema import Routing, StreamingSettings
from lastword_shared.store import Store
from lastword_shared.telemetry import logs
from .background import output_to_log
from .piped import Piped, read_question
from .safe import printable
from .speech import Speaker, voice_for

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,40}")


def launch(name: str | None, speak: bool, agent: str | None = None) -> int:
    """Returns the exit code."""
    chat, named = _address(name), name is not None
    for stream, which in ((sys.__stdin__, "input"), (sys.__stdout__, "output")):
        if stream is None:
            raise InvalidInput(f"standard {which} is closed")
    settings = for_chat(_talking_to(agent, load_settings(), chat), chat)
    speaker = Speaker(voice_for(settings)) if speak else None
    logs.configure(settings, CATALOG.loggers)
    question = None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        if sys.stdin.isatty():
            _warn(sys.stderr, "Type one question, and end it with Ctrl-D.")
        question = read_question(input_chunks(), settings.limits.question_chars)
    notices: list[str] = []

    async def converse(settings: Settings, out: TextIO, err: TextIO) -> int:
        store = Store(settings)
        try:
            if question is None:
                from .interactive import Interactive

                await Interactive(store, settings, chat, out, speaker).run(notices, named)
                return 0
            for notice in notices:
                _warn(err, notice)
            piped = Piped(store, settings, chat, out, partial(_warn, err), speaker)
            return await piped.run(question, named)
        finally:
            await store.close()

    with with_redis(settings, notices.append) as settings, output_to_log() as (out, err):
        if settings.echoes(Routing(settings).agent_for(chat)):
            notices.append(ECHO_NOTICE)
        return asyncio.run(converse(settings, out, err))


def for_chat(settings: Settings, chat: Address) -> Settings:
    # /stream toggles from this default, which in a terminal is display.streaming.
    streaming = StreamingSettings(enabled=settings.display.streaming)
    return with_prefix_of(settings, chat).model_copy(update={"streaming": streaming})


def _talking_to(agent: str | None, settings: Settings, chat: Address) -> Settings:
    """Binds the chat to its agent, and leaves out the others, whose tools need not start."""
    settings.check_agent(agent, "--agent")
    name = agent or Routing(settings).agent_for(chat)
    bound = {name: settings.agents[name].model_copy(update={"chats": (str(chat),)})} if name else {}
    return settings.model_copy(update={"agents": bound})


def _address(name: str | None) -> Address:
    name = secrets.token_hex(4) if name is None else name.removeprefix(f"{TERMINAL}:")
    if not _NAME.fullmatch(name):
        raise InvalidInput(f"--chat takes 1 to 40 of A-Z, a-z, 0-9 and _.-, not {name[:60]!r}")
    return Address(TERMINAL, name)


def _warn(stream: TextIO, text: str) -> None:
    print(printable(text), file=stream, flush=True)
