"""A platform's ids may hold any characters, and its message ids may be of any length."""

from typing import Literal

import pytest

from lastword.platform import Account, Address, InvalidInput, Names, Notice
from lastword.platform.testing.stored import notices
from lastword_producer.operations.person_ids import read_id
from lastword_shared.store.people.erasure import forget_person
from tests.support.inbox import questions
from tests.support.talk import CHAT, Talk


class Pager(Account):
    platform: Literal["pager"] = "pager"
    allowed_users: tuple[str, ...] = ()
    recipients: Names = ()


async def test_long_message_ids_tell_messages_apart_and_repeats_from_new_ones(store, settings):
    talk = Talk(store, settings)
    for text in ("one", "two", "one"):
        await talk.say(text, id=f"{'é: ' * 100}{text}")
    assert await questions(store, CHAT) == ["one", "two"]


async def test_a_sender_whom_no_command_could_name_may_not_ask(store, settings, caplog):
    talk = Talk(store, settings, allowed=["*"])
    for length in (255, 256):
        await talk.say(str(length), "a" * length, id=str(length))
    assert await questions(store, CHAT) == ["255"]
    assert await notices(store, CHAT) == [str(Notice("ingress.denied", sender="a" * 256))]
    assert "over 255 characters" in caplog.text


async def test_a_chat_that_only_a_program_wrote_to_is_erased_with_its_person(store):
    chats = [Address.of("pager", "user:Zoë K", thread) for thread in ("", "a b")]
    chats.append(Address.of("pager", "user:Zoë"))
    for chat in chats:
        await store.intake.notify(chat, Notice("ingress.empty"), "key")
    await forget_person(store, "pager", "user:Zoë K")
    assert [len(await store.intake.open_turns(chat)) for chat in chats] == [0, 0, 1]


def test_a_command_takes_an_id_as_allowed_users_would():
    assert read_id(Pager(), "[Doe, Jane]") == "[Doe, Jane]"


def test_a_chat_id_that_is_too_long_says_so():
    with pytest.raises(InvalidInput, match="at most 512 once it is escaped"):
        Address.of("pager", "é" * 86)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("+1 202 555 0111", ["+12025550111"]),
        ("+1 202 555 0111 +44 20 7946 0018, ann", ["+12025550111", "+442079460018", "ann"]),
        ("+12025550111 +12025550112 1001 1002", ["+12025550111", "+12025550112", "1001", "1002"]),
    ],
)
def test_a_phone_number_in_a_list_may_have_spaces(typed, names):
    assert list(Pager(recipients=typed).recipients) == names
