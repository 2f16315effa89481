"""The commands that run something: each role, `up` for all four, and `chat`."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lastword.settings import CATALOG, load_settings
from lastword_shared.errors import LastwordError
from lastword_shared.settings import Settings
from lastword_shared.settings.sources import dotenv
from lastword_shared.tasks import cancel
from lastword_shared.telemetry import logs, tracing
from . import stdio
from .stdio import run

log = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def chat(
    name: Annotated[
        str | None,
        typer.Option("--chat", metavar="NAME", help="Start or resume the conversation NAME."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option("--agent", metavar="NAME", help="Talk to the entry NAME of `agents`."),
    ] = None,
    speak: Annotated[bool, typer.Option("--speak", help="Also read the answers aloud.")] = False,
) -> None:
    """Talk to the agent in this terminal, or pipe one question in and its answer out."""
    from lastword.terminal.launch import launch

    raise typer.Exit(launch(name, speak, agent))


OPEN_FILES = 10_240


@app.command()
def up() -> None:
    """Run all four roles in one process, on a Redis of its own if none is set.

    With no account, it prints a link to a chat in the browser.
    """
    given = _settings()

    from lastword.local.own_redis import with_redis
    from lastword.local.stack import with_local_chat
    from lastword_shared.model import ALL_ROLES

    with with_redis(given, log.warning, own_home=True) as settings:
        local = with_local_chat(settings)
        run(_serve(local or settings, ALL_ROLES, _print_link if local else None))


@app.command()
def ingress() -> None:
    """Take questions from the chat platforms and the HTTP API."""
    run(_serve(_settings(), ["ingress"]))


@app.command()
def agent() -> None:
    """Answer questions with the configured models and tools."""
    run(_serve(_settings(), ["agent"]))


@app.command()
def delivery() -> None:
    """Turn events into messages, and acknowledge them."""
    run(_serve(_settings(), ["delivery"]))


@app.command()
def watchdog() -> None:
    """Requeue whatever lacks its ack."""
    run(_serve(_settings(), ["watchdog"]))


def _settings() -> Settings:
    settings = load_settings()
    logs.configure(settings, CATALOG.loggers)
    tracing.start(dotenv(Path(".env")))
    return settings


async def _print_link(settings: Settings, port: int) -> None:
    """The link holds a pass, so it goes to standard output and not into the log."""
    from lastword.local.stack import local_link

    link = await local_link(settings, port)
    with suppress(LastwordError):  # The roles need no standard output.
        stdio.write_line(sys.stdout, f"Open this link to chat: {link}")


async def _serve(
    settings: Settings,
    roles: Sequence[str],
    greet: Callable[[Settings, int], Coroutine[None, None, None]] | None = None,
) -> None:
    from lastword.local.stack import ECHO_NOTICE, running

    if settings.secret_key and {"ingress", "agent"} & set(roles):
        _allow_more_open_files()
    stop = asyncio.Event()

    def on_signal() -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    async with running(settings, roles, stop=stop) as service:
        if "agent" in roles and any(map(settings.echoes, settings.agents or [""])):
            log.warning(ECHO_NOTICE)
        gc.freeze()  # the SDKs' many classes need not be walked by every collection
        # It waits for Redis, which must not keep a signal from being obeyed.
        greetings = [asyncio.create_task(greet(settings, service.port or 0))] if greet else []
        try:
            await stop.wait()
        finally:
            await cancel(*greetings)


def _allow_more_open_files() -> None:
    """Each account holds a connection, and the usual limit of 1,024 would run out."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
