"""The parts of the questions that ingress has stored, for tests of one platform's own ways."""

from lastword_producer.ingress.pipeline import Pipeline
from tests.support.inbox import turns
from tests.support.waiting import until


async def messages(store, chat):
    return [turn.message for turn in await turns(store, chat) if not turn.final]


async def texts(store, chat):
    """The senders' own words, without all that they point at."""
    return [message.own_text for message in await messages(store, chat)]


async def spooled(store, chat):
    """The payloads that wait for a chat, in whichever shard."""
    hashes = await store.shards.ask_reachable(
        lambda link: link.command("HGETALL", link.key("spool", str(chat)))
    )
    return [payload for flat in hashes.values() for payload in flat[1::2]]


async def has_spooled(store, chat, count):
    return len(await spooled(store, chat)) == count


async def spool_emptied(store):
    """Waits until all that has been confirmed has also been dealt with."""

    async def is_empty():
        return not any(await store.shards.ask_all(lambda s: s.command("ZCARD", s.key("spooled"))))

    await until(is_empty)


def quoted(message, kind):
    return [(each.author.name, each.text) for each in message.passages if each.kind == kind]


def watch_hand_ins(monkeypatch):
    """Gives a list that gets all that sources hand in from now on."""
    seen, hand_in = [], Pipeline.hand_in

    def watched(pipeline, inbound):
        seen.append(inbound)
        return hand_in(pipeline, inbound)

    monkeypatch.setattr(Pipeline, "hand_in", watched)
    return seen
