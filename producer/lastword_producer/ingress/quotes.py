"""Finds, among a chat's latest turns, the message that a reply points at."""

import asyncio
from dataclasses import replace

from lastword_shared.model.address import Address
from lastword_shared.model.receipts import Receipt
from lastword_shared.model.turn import TurnRecord
from lastword_shared.platform.inbound import Quote
from lastword_shared.store import Store


async def latest_turns(store: Store, chat: Address) -> list[TurnRecord]:
    """The latest comes first."""
    ids = await store.feedback.latest_turns(chat)
    return list(filter(None, await asyncio.gather(*map(store.turns.get, ids))))


def quoted_page(turn: TurnRecord, quote: Quote) -> Receipt | None:
    pages = turn.delivery.pages
    return next((page for page in pages if page.message_id in quote.ids_in_receipts), None)


async def with_words(store: Store, chat: Address, quote: Quote) -> Quote:
    """Gives a bare quote the words of its question, or of the whole answer that it is a page of."""
    for turn in await latest_turns(store, chat):
        if page := quoted_page(turn, quote):
            is_of_the_answer = page.kind == "text" and not page.prompt
            if is_of_the_answer and turn.final and turn.final.text:
                return replace(quote, text=turn.final.text)
        elif turn.request.message_json:
            for said in turn.message.passages:
                if (said.kind, said.id) == ("own", quote.id) and said.text:
                    author, at = turn.message.sender, turn.message.sent_at
                    return Quote(id=quote.id, text=said.text, author=author, sent_at=at)
    return quote
