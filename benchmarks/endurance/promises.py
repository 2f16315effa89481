"""What must hold of all that the chats show and the tools did, once the load has ended."""

from collections import Counter

from .erasure import traces_in_redis, traces_in_the_archive

_UNKNOWN_SEND = ("the last owner was lost during a send", "send: Unknown")


def check_words(world):
    """Each answer is whole, and is repeated only where that is allowed and lastword logged it."""
    chat_of = {e["turn"]: e["chat"] for each in world.hook.by_chat.values() for e in each.values()}
    records = (r for r in world.processes.records() if r["message"].startswith(_UNKNOWN_SEND))
    unknown = Counter(chat_of.get(record["turn"]) for record in records)
    world.counts["unknown sends"] = unknown.total()
    for chat in world.chats:
        text = chat.text if chat.is_kept and chat.questions else None
        for question in chat.questions:
            if text is not None:
                question.find_in(text)
            if question.whole_copies < question.copies and not question.is_stopped:
                world.fail(f"{chat} lacks the whole answer to {question.mark}")
        repeats = sum(question.repeats for question in chat.questions)
        world.counts["repeated messages"] += repeats
        if repeats > (unknown[str(chat)] if chat.may_repeat else 0):
            marks = [question.mark for question in chat.questions if question.repeats]
            world.fail(f"{chat} repeats {marks}, with {unknown[str(chat)]} unknown sends")


def check_actions(world):
    """An approved call ran once, or its chat was told that the effect is unknown. No other ran,
    and no job that can be rejoined began twice."""
    runs = Counter(world.effects.read_text().split())
    world.counts["approved calls"] = runs.total()
    for chat in world.chats:
        for question in chat.questions:
            times = runs[question.mark]
            is_excused = question.is_approved and not times and "effect is unknown" in chat.text
            if times != bool(question.is_approved) and not is_excused:
                decided = "approved" if question.is_approved else "not approved"
                world.fail(f"{chat}: {question.mark} was {decided}, and ran {times} times")
    for mark, times in world.rejoining.starts.items():
        if times > 1:
            world.fail(f"the job for {mark} began {times} times, though it could be rejoined")


async def check_people(world, erased):
    """Nothing of an erased person has come back since."""
    if traces := [*await traces_in_redis(world, erased), *traces_in_the_archive(world, erased)]:
        world.fail(f"erased people have left traces: {traces}")
