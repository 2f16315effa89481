"""Scenes of prompts that are decided and cancelled."""

import time
from dataclasses import replace

from lastword_shared.model.events import Final
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    MOST_PROMPTS,
    PROMPT_CHARACTERS,
    Decision,
    Prompt,
    ready_to_ask,
)
from lastword_shared.model.turn import turn_id
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.store.prompts.prompts import OPEN_IN_A_CHAT
from lastword_shared.store.turns.attempts import Closing
from .steps import CHAT, LIMITS, SETTINGS, WIDE, claim_writer

_WIDEST = Prompt(WIDE * PROMPT_CHARACTERS, (APPROVE, DENY), approvers=("boss",))


async def _end_with_prompts(store, count):
    """An answer to Ann ends with the widest prompts for her boss, and the largest saved state."""
    turn = await store.intake.accept(CHAT, PlainQuestion("Do it.", sender="ann"))
    writer = await claim_writer(store)
    prompts = ready_to_ask([_WIDEST] * count, str(CHAT), turn, "ann", time.time())
    saved = "x" * SETTINGS.agent.max_steps * LIMITS.tool_result_chars
    await writer.save({"saved": saved, "resume_as": turn_id(str(CHAT), turn)})
    await writer.finish(Closing(Final(prompts=prompts), asker="ann"))
    return turn, prompts


async def most_prompts(store):
    """Ten turns end with as many and as long prompts as they may, which end in every way."""
    turns = [await _end_with_prompts(store, MOST_PROMPTS) for _ in range(10)]
    await store.prompts.waiting(CHAT)
    last, _ = turns.pop()
    for prompt in turns.pop()[1]:
        await store.prompts.reassign(await store.prompts.require(prompt.id), prompt)
        await store.prompts.decide(prompt.id, Decision("answered", "api", choice=APPROVE.id))
    await store.retries.ask_again(await store.turns.get(last), "again", by_asker=True)
    assert await store.prompts.cancel_own(CHAT, "ann")
    await store.pauses.pause(CHAT, "api")
    await store.intake.accept(CHAT, PlainQuestion(kind="new", sender="ann"))
    await forget_chat(store, CHAT)


async def most_turns_to_resume(store):
    """One message cancels the prompts of 20 turns, each with the largest saved state."""
    for _ in range(20):
        await _end_with_prompts(store, 1)
    assert await store.prompts.cancel_own(CHAT, "ann")


async def most_offers(store):
    """A program has all the prompts open that it may. They have copies elsewhere, and expire."""
    for n in range(OPEN_IN_A_CHAT):
        prompt = await store.prompts.offer(CHAT, replace(_WIDEST, ask_in="some:approvers"))
        await store.prompts.note_handled(CHAT, str(n))
        await store.prompts.relay(prompt)
        await store.link.command("ZADD", store.link.key("prompts"), 0, prompt)
    while await store.prompts.catch_up(store.link):
        pass


SCENES = [most_prompts, most_turns_to_resume, most_offers]
