"""The chats in which a person has asked."""

from lastword_producer.operations.table import Report, moment
from lastword_shared.store import Store


async def report(store: Store, sender: str | None, limit: int) -> Report:
    """With no `sender` it lists everyone's. The latest come first."""
    people = store.people
    found = await (people.list_latest(limit) if sender is None else people.find(sender, limit))
    return {
        "sender": sender,
        "chats": [
            {
                "chat": asker.chat,
                "sender": asker.id,
                "name": asker.name,
                "asked_at": moment(asker.asked_at, "milliseconds"),
            }
            for asker in found
        ],
    }
