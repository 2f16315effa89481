"""A sink for a model's reply that keeps what a reader would see."""

import asyncio

from lastword_producer.backends.model_request import ModelRequest
from lastword_shared.model.messages import ModelMessage

QUESTION = ModelRequest("Be brief.", [ModelMessage("user", "Hello?")])


class Screen:
    def __init__(self):
        self.shown = ""
        self.thought = ""
        self.deltas = []
        """All the text that was ever shown, even if it was withdrawn."""
        self.resets = 0
        self.has_text = asyncio.Event()

    def text(self, delta):
        assert delta.encode(), "a delta is valid Unicode, and not empty"
        self.shown += delta
        self.deltas.append(delta)
        self.has_text.set()

    def reasoning(self, delta):
        assert delta.encode(), "a delta is valid Unicode, and not empty"
        self.thought += delta

    def reset(self):
        self.shown = self.thought = ""
        self.resets += 1
