"""The provider that needs no model: it says the question back."""

import asyncio
import re

from lastword_producer.providers.base import ModelRequest, Reply, Sink
from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.messages import Message
from lastword_shared.protocol.wording import own_words

_SECONDS_PER_WORD = 0.03
_PACED_WORDS = 100  # the rest of a long paste comes at once


class Echo:
    name = "echo"

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply:
        questions = (each.text for each in reversed(request.messages) if each.role == "user")
        text = valid_text(own_words(next(questions, ""))).strip() or "(no text)"
        for number, word in enumerate(re.split(r"(?<=\s)(?=\S)", text, maxsplit=_PACED_WORDS)):
            if number:
                await asyncio.sleep(_SECONDS_PER_WORD)
            sink.text(word)
        return Reply(Message("assistant", text), self.name)

    async def close(self) -> None:
        pass
