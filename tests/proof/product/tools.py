"""The agents' tools. `deployment.py` has the rules on who approves which."""

import asyncio

from tests.proof.product.cast import WORLD, Call, Run


async def look_up(about: str) -> str:
    return await _run("look_up", about)


async def send_mail(about: str) -> str:
    return await _run("send_mail", about)


async def refund(about: str) -> str:
    return await _run("refund", about)


async def wire_money(about: str) -> str:
    return await _run("wire_money", about)


async def _run(tool, about):
    WORLD.get().runs.append(run := Run(Call(tool, about)))
    await asyncio.sleep(2)
    run.has_returned = True
    return f"{tool} has run for {about}."
