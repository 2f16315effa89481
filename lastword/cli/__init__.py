"""The `lastword` command."""

import sys
from typing import Annotated

import typer

from lastword.cli import roles, send, stdio
from lastword.cli import roles as chat
from lastword.commands import accounts, links, operate
from lastword_shared.errors import LastwordError

app = typer.Typer(
    help="Streams an LLM agent's answers into chats, and sees to it that every answer arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
)
for commands in (chat, roles, send, operate, accounts, links):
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
    stdio.fill_closed()
    try:
        app()
    except LastwordError as error:
        sys.exit(stdio.report(error))
