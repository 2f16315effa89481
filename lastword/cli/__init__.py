"""The `lastword` command."""

import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lastword_shared.errors import LastwordError
from . import acp, roles, send, stdio


class _Commands(TyperGroup):
    """Loads the operations only for a command that needs them, since `chat` must start at once."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *self._operations().list_commands(ctx)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return super().get_command(ctx, cmd_name) or self._operations().get_command(ctx, cmd_name)

    def _operations(self) -> TyperGroup:
        from . import operations

        return typer.main.get_group(operations.app)


app = typer.Typer(
    cls=_Commands,
    help="Streams an LLM agent's answers into chats, and sees to it that every answer arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
)
for commands in (roles, send, acp):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lastword {version('lastword')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(10_000)  # Imports and calls in flight make many objects that are no garbage.
    stdio.fill_closed()
    try:
        app()
    except LastwordError as error:
        sys.exit(stdio.report(error))
