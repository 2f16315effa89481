"""A turn that an older worker began, whose pages were cut and rendered otherwise."""

import re
from dataclasses import replace

import pytest

from lastword_shared.model.events import Final, Segment
from lastword_shared.model.receipts import Receipts
from lastword_shared.platform.adapter import Capabilities, Done
from lastword_shared.text.body import Layout
from lastword_workers.delivery.fold import Transcript
from lastword_workers.delivery.plan import Ack, Act, Wait, plan
from lastword_workers.delivery.record import inherit, intend, record
from lastword_workers.delivery.render import Renderer
from lastword_workers.delivery.screen import Rules

# TeX shrinks when it is rendered, and a table grows by the names of its columns.
SHRINKS = "\n\n".join(rf"w{n} \(\alpha \times \beta \rightarrow \gamma\)" for n in range(16))
GROWS = "the name of the column | and that of another\n-|-\n" + "\n".join(
    f"w{n}|." for n in range(16)
)
WORDS = [f"w{n}" for n in range(16)]


class Chat:
    """It holds the messages, and honours or looks up the key of a send as it says that it does."""

    def __init__(self, text):
        segments = (Segment(text),)
        self.transcript = Transcript(segments, final=Final(segments))
        self.receipts, self.messages, self.keys, self.now = Receipts(), {}, {}, 100

    def pages(self, can):
        return Renderer(Rules(can)).render(self.transcript, self.receipts)

    def step(self, can, worker_survives=True):
        """Returns whether the turn is acked."""
        step = plan(self.pages(can), self.receipts, Rules(can), self.now)
        if isinstance(step, Ack):
            return True
        if isinstance(step, Wait):
            self.now = step.until
            return False
        assert isinstance(step, Act), step
        self.receipts = intend(self.receipts, step.intent)
        outcome = Done(self._call(step, can))
        if worker_survives:
            self.receipts = record(self.receipts, outcome, can, self.now)
        return False

    def _call(self, step, can):
        call, message, key = step.intent.call, step.intent.message_id, self.receipts.sends
        if call == "find" or (call == "send" and can.dedupe == "key" and key in self.keys):
            return self.keys[key]
        if call == "send":
            message = self.keys[key] = f"m{key}-{self.now}"
        if call == "delete":
            del self.messages[message]
        else:
            self.messages[message] = step.body.text
        return message


@pytest.mark.parametrize("text", [SHRINKS, GROWS], ids=["fewer pages", "more pages"])
@pytest.mark.parametrize("markup", ["spans", "blocks"])
@pytest.mark.parametrize("edits", [True, False])
@pytest.mark.parametrize("dedupe", ["key", "lookup", "none"])
@pytest.mark.parametrize("last_call_confirmed", [True, False])
def test_the_turn_ends_with_all_of_its_text(text, markup, edits, dedupe, last_call_confirmed):
    new = Capabilities((Layout(markup, 200),), edits=edits, dedupe=dedupe)
    old = replace(new, layouts=(Layout("plain", 200),))  # It shows both texts as they are written.
    old_count = len(Chat(text).pages(old).pages)
    expected = [page.body.text for page in Chat(text).pages(new).pages]
    assert old_count > len(expected) if text is SHRINKS else old_count < len(expected)

    for sent in range(1, old_count + 1):
        chat = Chat(text)
        for number in range(1, sent + 1):
            chat.step(old, worker_survives=last_call_confirmed or number < sent)
        chat.receipts = inherit(chat.receipts, new)
        assert any(chat.step(new) for _ in range(40))

        shown = list(chat.messages.values())
        if edits and (last_call_confirmed or dedupe != "none"):
            assert shown == expected
        elif not edits:
            assert shown[-len(expected) :] == expected
        assert set(re.findall(r"w\d+", " ".join(shown))) == set(WORDS)
