"""People whose id is a mail address."""

import time

import pytest

from lastword_platforms.email import EmailSettings
from lastword_producer.ingress.gate import Gate
from lastword_producer.operations.person_ids import read_id
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.notices import Notice
from lastword_shared.store.people.erasure import forget_person


@pytest.mark.parametrize(
    ("sender", "is_allowed"),
    [("ann@example.com", True), ("ann@sub.example.com", False), ("example.com", False)],
)
async def test_a_domain_lets_in_its_own_addresses(store, sender, is_allowed):
    users = ["*@example.com"]
    assert await Gate("email", users, store, lambda chat: True).allows(sender) == is_allowed
    await store.access.announce("email", users)
    chat = Address("email", sender)
    assert await store.access.is_off_the_list(chat, sender, time.time() - 60) != is_allowed


def test_a_rule_is_not_for_a_domain():
    with pytest.raises(InvalidInput, match="only allowed_users"):
        read_id(EmailSettings(host="a.example", sender="bot@a.example"), "example.com")


async def test_a_person_is_erased_under_every_spelling(store):
    names = "Ann@Example.com", "ANN@example.com:order-7", "ann@example.com.au"
    chats = [Address.parse(f"email:{name}") for name in names]
    for chat in chats:
        await store.intake.notify(chat, Notice("ingress.empty"), "key")
    await forget_person(store, "email", "ann@example.com")
    assert [len(await store.intake.open_turns(chat)) for chat in chats] == [0, 0, 1]
