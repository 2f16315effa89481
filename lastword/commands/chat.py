"""`lastword chat`."""

from typing import Annotated

import typer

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
