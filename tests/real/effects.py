"""The tools of the tests' outside agents. Each effect is a line in a file."""

import asyncio
import os
from pathlib import Path

FOLDER = Path(os.environ["FOLDER"])
BEFORE_AN_EFFECT = []


async def take_effect(name):
    """Waits afterwards for as long as the test holds it."""
    for step in BEFORE_AN_EFFECT:
        await step()
    with (FOLDER / "effects").open("a") as effects:
        print(name, file=effects)
    while (FOLDER / "hold").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return f"The {name} went through."


async def find_order(number: int) -> str:
    """Says where an order is."""
    return await take_effect("search")


async def refund(number: int) -> str:
    """Refunds an order."""
    return await take_effect("refund")


async def wire(number: int) -> str:
    """Wires money."""
    return await take_effect("wire")
