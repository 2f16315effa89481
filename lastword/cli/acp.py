"""The command that serves a coding agent."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings
from lastword_shared.telemetry import logs
from .stdio import run

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def acp(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the agent.")
    ],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")] = 8100,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, set ACP_TOKEN.")
    ] = "127.0.0.1",
    cwd: Annotated[Path, typer.Option(help="The folder that the agent works in.")] = Path(),
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Pass this variable to the agent. May be repeated."),
    ] = None,
    mode: Annotated[
        str | None, typer.Option(help="The agent's mode. By default, the one that asks first.")
    ] = None,
    processes: Annotated[int, typer.Option(min=1, help="The most live agent processes.")] = 4,
    idle_seconds: Annotated[
        float, typer.Option(min=0, help="Close a process that is idle for so long.")
    ] = 900,
    start_seconds: Annotated[
        float, typer.Option(min=1, help="How long the agent may take to start.")
    ] = 60,
    state: Annotated[
        Path | None, typer.Option(help="The folder for the ids of the sessions.")
    ] = None,
) -> None:
    """Serve a coding agent that speaks ACP, as an entry of `agents` can call it."""
    if not (find_spec("acp") and find_spec("uvicorn")):
        raise SettingsError('this needs the "acp" extra: in the checkout, run pip install ".[acp]"')
    if sys.platform == "win32":
        raise SettingsError("this needs Linux or macOS")

    from lastword.acp.options import TOKEN, Options, environment_for, resolved
    from lastword.acp.server import serve

    token = os.environ.get(TOKEN, "").strip() or None
    environment = environment_for(env or (), token)
    program, directory = resolved(command, environment), cwd.expanduser().resolve()
    options = Options(program, directory, environment, mode, processes, idle_seconds, start_seconds)
    logs.configure(Settings())
    logs.hide([token or "", *options.secrets])
    run(serve(options, host, port, token, state and state.expanduser()))
