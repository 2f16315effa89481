"""The built-in agent's Python tools."""

import asyncio
import os
from pathlib import Path

import lastword


async def look_up(about: str) -> str:
    """Looks something up, which takes a while."""
    await asyncio.sleep(2)
    return f"All is well with {about}."


def write_note(about: str) -> lastword.File:
    """Gives the person a file and a link."""
    lastword.add_offers(links=[("Read on", "https://example.com/more")])
    return lastword.File("note.txt", f"A note on {about}.".encode(), "text/plain")


async def refund(about: str) -> str:
    """Has an effect, which is a line in a file. It needs approval."""
    with Path(os.environ["EFFECTS"]).open("a") as effects:  # noqa: ASYNC230
        print(about, file=effects)
    await asyncio.sleep(2)
    return f"{about} is refunded."
