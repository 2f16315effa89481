"""`lastword send`, which delivers standard input."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Annotated, Any

import typer

import lastword
from . import stdio
from .stdio import run

app = typer.Typer()

NOT_WHOLE, NOT_YET = 1, 3


@app.command()
def send(
    chat: Annotated[str, typer.Argument(help="Where to, as in telegram:1001.")],
    key: Annotated[str | None, typer.Option(help="The same key twice delivers once.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait until the chat has the text.")] = True,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for that.")] = 60,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Deliver it then, as in 2030-01-31T09:00+01:00."),
    ] = None,
    cron: Annotated[
        str | None,
        typer.Option(metavar="TIMES", help='Deliver it at each of these, as in "0 9 * * mon".'),
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of --cron or --at, as in Europe/Berlin."),
    ] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase what is scheduled with this person.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="If this dies, the same key writes the turn again.")
    ] = False,
    remember: Annotated[
        bool, typer.Option(help="Show it to the chat's agent with the next question.")
    ] = True,
    author: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write as one of the staff, under this name.")
    ] = None,
    links: Annotated[
        list[str] | None,
        typer.Option(
            "--links", "--link", metavar='"LABEL URL"', help="Add a link. Repeat for more."
        ),
    ] = None,
    suggestions: Annotated[
        list[str] | None,
        typer.Option(
            "--suggestions",
            "--suggestion",
            metavar="TEXT",
            help="Suggest a reply. Repeat for more.",
        ),
    ] = None,
    feedback: Annotated[bool, typer.Option("--feedback", help="Add thumbs up and down.")] = False,
    mentions: Annotated[
        list[str] | None,
        typer.Option(
            "--mentions",
            "--mention",
            metavar='"ID [NAME]"',
            help="Alert a person. Repeat for more.",
        ),
    ] = None,
) -> None:
    """Stream standard input into a chat, and print the turn's id.

    Exits with 0 if delivered whole, 1 if not, 2 for bad settings, 3 if stored but not acked yet.
    """
    if sys.__stdin__ is None:
        raise lastword.InvalidInput("standard input is closed: pipe the text in")
    if sys.stdin.isatty():
        stdio.say("reading from the terminal; end with Ctrl-D")
    timing: dict[str, Any] = {"at": at, "cron": cron, "time_zone": time_zone, "owner": owner}
    options = {"key": key, "resume": resume, "remember": remember, "author": author, **timing}
    options |= {
        "links": [_link(typed) for typed in links or ()],
        "suggestions": suggestions or (),
        "feedback": feedback or None,
        "mentions": [typed.strip().partition(" ")[::2] for typed in mentions or ()],
    }
    deliver = partial(lastword.Client.deliver, chat=chat, **options)
    try:
        status = run(_send(deliver, timeout if wait and not (at or cron) else None))
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None
    except lastword.LastwordError as error:
        status = stdio.report(error)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the loop that handled it is gone
    stdio.drain_input()
    raise typer.Exit(status)


def _link(typed: str) -> tuple[str, str]:
    """A url has no spaces, so all before the last one is the label."""
    label, _, url = typed.strip().rpartition(" ")
    if not label:
        raise lastword.InvalidInput('a link is a label and a url, as in "Docs https://example.com"')
    return label, url


async def _send(
    deliver: Callable[..., Awaitable["lastword.TurnWriter[lastword.Final]"]], timeout: float | None
) -> int:
    from lastword.terminal.safe import printable_pieces

    if task := asyncio.current_task():  # so that the turn is closed at once, as on Ctrl-C
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with lastword.connect() as client:
        turn = await deliver(client, stream=printable_pieces(_standard_input()))
        try:
            stdio.write_line(sys.stdout, turn.id)
        except lastword.LastwordError as error:  # the exit status is about the text, which is safe
            stdio.say(error)
        if turn.repeated:
            stdio.say("this key was used before, so the input is not sent")
        if timeout is None:
            return _verdict("stopped" if turn.stopped else "done")
        try:
            final = await turn.delivered(timeout)
        except TimeoutError as error:
            stdio.say(f"{error}; it is stored, and delivery goes on. Is a delivery worker running?")
            return NOT_YET
    if final == lastword.Final():
        if turn.repeated:
            stdio.say("that time there was no text, so the chat shows nothing: use a new key")
            return NOT_WHOLE
        stdio.say("the input was empty, so the chat shows nothing")
    return _verdict(final.status)


def _standard_input() -> Iterator[str]:
    from lastword_shared.decoding import Decoder

    decoder = Decoder("standard input")
    yield from map(decoder.decode, stdio.input_chunks())
    yield decoder.decode(b"", final=True)


def _verdict(status: str) -> int:
    if status == "done":
        return 0
    stdio.say(f"the turn ended as {status}, so the chat may not have all of the text")
    return NOT_WHOLE
