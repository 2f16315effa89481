"""A pressed suggestion shows as its presser's question, in the words that the chat has stored."""

import json

from lastword_platforms.web.entries import answer_entry
from lastword_shared.model.address import Address
from lastword_shared.text.body import Body, Button
from tests.support.web import Visitor


async def test_it_shows_once_and_only_if_this_chat_has_that_button(serving, store):
    offer = Body("More?", buttons=(Button("/new", "s:abc:0", "suggestion"),))
    await store.hosted.add(Address("web", "ann"), "a", answer_entry(offer))
    async with serving("ingress") as port:
        ann, bob = await Visitor.of(port), await Visitor.of(port, "web:bob")
        for visitor, value in [(bob, "s:abc:0"), (ann, "s:abc:1")]:
            response = await visitor.call("POST", "presses", json={"value": value, "entry": "a"})
            assert json.loads(response.data) == {"notice": "That reply is no longer on offer."}
        for _ in range(2):
            assert (await ann.call("POST", "presses", json={"value": "s:abc:0", "entry": "a"})).ok
        assert (await ann.read_until(), await bob.read_until()) == (["More?", "/new"], [])
    assert ann.entries[1]["sender"]["id"] == "ann"
