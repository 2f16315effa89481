"""What ingress has stored, for tests that run no agent."""

from lastword_shared.model.address import Address


async def turns(store, chat):
    """The open turns of a chat, with its questions in the order in which they came."""
    link, name = store.shards.of_chat(chat), str(chat)
    opened = await store.intake.open_turns(Address.parse(name))
    waiting = await link.command("LRANGE", link.key("inbox", name), 0, -1)
    records = [await store.turns.get(turn) for turn in opened]
    # Turns that were accepted in one millisecond are in order only in the inbox.
    return sorted(records, key=lambda turn: waiting.index(turn.id) if turn.id in waiting else -1)


async def questions(store, chat):
    return [turn.question for turn in await turns(store, chat) if not turn.final]


async def notices(store, chat):
    return [turn.final.text for turn in await turns(store, chat) if turn.final]


def media_of(turn):
    return [file.media for file in turn.message.files]


async def contents(store, turn):
    """The bytes of each file that is stored with a turn's message."""
    return [(await store.files.load(turn.id, media)).data for media in media_of(turn)]


async def stored_files(store, chat):
    return [data for turn in await turns(store, chat) for data in await contents(store, turn)]
