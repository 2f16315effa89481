"""Who gets the bot's keys, when they change, and how its own device is set up."""

import asyncio
from contextlib import AsyncExitStack
from unittest.mock import patch

import pytest
from aiohttp import web
from pydantic import ValidationError
from vodozemac import MegolmMessage

from lastword.platform.testing.subject import origin
from lastword_platforms.matrix import MatrixSettings, chat_of
from lastword_platforms.matrix.encryption import encrypt, records
from lastword_platforms.matrix.encryption.attachments import decrypt_file, encrypt_file
from lastword_platforms.matrix.encryption.published import Published
from lastword_platforms.matrix.encryption.rooms import mark_encrypted
from lastword_platforms.matrix.encryption.trust import judge
from lastword_platforms.matrix.send import MatrixAdapter
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.platform.adapter import Done, Failed, Permanent
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.store.notes.notes import AccountNotes
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.text.body import Body, Span
from tests.support.matrix import ADA, BOB, BOT, DIRECT, EVE, GROUP
from tests.support.matrix_keys import PASSWORD, SECRET_KEY, Device, KeyServer, only_key, sign


@pytest.fixture
async def server():
    async with KeyServer() as server:
        yield server


@pytest.fixture
def settings(make_settings):
    return make_settings(secret_key=SECRET_KEY)


@pytest.fixture
async def worker(server, store):
    """Each call gives the adapter of another delivery worker."""

    def worker(**settings):
        account = MatrixSettings(**server.account(**settings))
        adapter = MatrixAdapter(account, store.notes_of("matrix"))
        stack.push_async_callback(adapter.close)
        return adapter

    async with AsyncExitStack() as stack:
        yield worker


async def send(adapter, text, room=DIRECT):
    return await adapter.send(chat_of("matrix", room), Body(text), origin(text.lower()))


def sessions(server, room=DIRECT):
    """The session of each of the bot's events, as a number that counts from 0."""
    ids = [event["content"]["session_id"] for event in server.written(room)]
    return [list(dict.fromkeys(ids)).index(each) for each in ids]


async def test_workers_that_start_at_once_make_one_device_and_use_no_index_twice(server, worker):
    workers, texts = [worker() for _ in range(3)], [f"Text{n}" for n in range(6)]
    await asyncio.gather(*(send(workers[n % 3], text) for n, text in enumerate(texts)))
    await workers[0].send_file(
        chat_of("matrix", DIRECT), File("a.txt", b"4711", "text/plain"), origin()
    )
    assert sorted(server.shown()) == texts and server.is_bots_device_signed()
    assert server.files() == [("a.txt", b"4711")] and b"4711" not in server.media.values()
    contents = [event["content"] for event in server.written()]
    used = {
        (c["session_id"], MegolmMessage.from_base64(c["ciphertext"]).message_index())
        for c in contents
    }
    assert len(used) == 7 and len({content["sender_key"] for content in contents}) == 1


async def test_a_session_ends_when_someone_or_a_device_leaves(server, worker):
    adapter, tablet = worker(), server.new_device(ADA)
    await send(adapter, "One", GROUP)
    laptop = server.new_device(BOB)
    await send(adapter, "Two", GROUP)
    server.set_membership(GROUP, EVE, "ban", by=ADA)
    await send(adapter, "Three", GROUP)
    del server.device_keys[ADA][tablet.id]
    await send(adapter, "Four", GROUP)
    assert sessions(server, GROUP) == [0, 0, 1, 2]
    assert server.eve.reads(GROUP) == ["One", "Two"]
    assert tablet.reads(GROUP) == ["One", "Two", "Three"]
    assert laptop.reads(GROUP) == ["Two", "Three", "Four"]


async def test_a_session_ends_by_count_by_time_and_by_forget(server, worker, store, clock):
    server.encrypt(DIRECT, rotation_period_msgs=2, rotation_period_ms=60_000)
    adapter = worker()
    for text in ("One", "Two", "Three"):
        await send(adapter, text)
    clock.advance(61)
    await send(adapter, "Four")
    await forget_chat(store, chat_of("matrix", DIRECT))
    await send(adapter, "Five")
    assert sessions(server) == [0, 0, 1, 2, 3] and len(server.shown()) == 5


async def test_an_invited_person_gets_the_key_unless_history_starts_at_joining(server, worker):
    adapter = worker()
    server.set_membership(DIRECT, BOB, "invite", by=ADA)
    await send(adapter, "One")
    hidden = {"history_visibility": "joined"}
    server.add(DIRECT, ADA, "m.room.history_visibility", hidden, state_key="")
    await send(adapter, "Two")
    assert server.bob.reads() == ["One"]


async def test_a_device_that_the_homeserver_adds_gets_no_key(server, worker):
    adapter, planted = worker(), server.new_device(ADA, signed=False)
    await send(adapter, "One")
    await send(adapter, "Two")
    assert (planted.room_keys, planted.withheld) == ({}, ["m.unverified"])
    del server.device_keys[ADA][server.ada.id]
    identity = server.new_identity(ADA)
    refused = await send(adapter, "Three")
    assert isinstance(refused, Permanent) and "trusted_keys" in refused.reason
    await send(worker(trusted_keys=identity), "Four")
    assert planted.reads() == ["Four"]


async def test_a_device_that_does_not_count_reads_the_notice_and_nothing_else(server, worker):
    adapter, chat, notice = worker(), chat_of("matrix", DIRECT), str(Notice("matrix.unverified"))
    await send(adapter, "One")
    laptop = server.new_device(ADA, signed=False)
    with_a_link = Body(notice, (Span("text_link", 0, 1, "https://secret.example"),))
    await adapter.send(chat, with_a_link, origin("first"))
    await send(adapter, "Two")
    del server.device_keys[ADA][server.ada.id]
    await adapter.send(chat, Body(notice), origin("second"))
    assert isinstance(await send(adapter, "Three"), Permanent)
    assert laptop.reads() == [notice] * 2 and "secret" not in str(laptop.contents())
    assert server.ada.reads() == ["One", notice, "Two"]


async def test_the_log_has_the_key_of_a_device_that_no_identity_can_sign(server, worker, caplog):
    del server.master_keys[ADA]
    await send(worker(), "One")
    later = server.new_device(ADA, signed=False)
    await send(worker(), "Two")
    assert later.ed25519 in caplog.text and server.ada.ed25519 not in caplog.text


async def test_a_key_that_did_not_get_through_is_sent_again(server, worker):
    adapter, own_key = worker(), server.ada.one_time_key
    server.ada.one_time_key = server.eve.one_time_key  # Its signature is another device's.
    assert isinstance(await send(adapter, "One"), Failed)
    server.ada.one_time_key = own_key
    server.answer_with(web.Response(status=502), lambda request: "/sendToDevice/" in request.path)
    assert isinstance(await send(adapter, "One"), Failed)
    server.unreachable = {ADA}
    assert isinstance(await send(adapter, "One"), Done)
    assert server.shown() == ["One"]


async def test_a_room_stays_encrypted_whatever_the_homeserver_says_later(server, worker):
    await send(worker(), "One")
    server.refuse(404, "M_NOT_FOUND", lambda request: request.path.endswith("encryption"))
    await send(worker(), "Two")
    assert server.shown() == ["One", "Two"]
    server.encrypt(DIRECT, algorithm="m.future")
    assert isinstance(await send(worker(), "Three"), Permanent)


async def test_a_room_that_ingress_knows_as_encrypted_gets_no_plain_text(server, worker, store):
    """Ingress knows it of a room that replaces an encrypted one, whatever that room's state."""
    server.create_room(room := "!successor:example.org", ADA, BOT)
    with_key, without = worker(), worker(encryption=False)
    for adapter, text in ((with_key, "One"), (without, "Two")):
        await send(adapter, text, room)
    await mark_encrypted(store.notes_of("matrix"), chat_of("matrix", room))
    await send(with_key, "Three", room)
    assert isinstance(await send(without, "Four", room), Permanent)
    assert [event["type"] for event in server.written(room)][2:] == ["m.room.encrypted"]


async def test_a_larger_room_costs_a_write_no_more_reads_of_redis(server, worker, monkeypatch):
    async def reads_in(room):
        await send(adapter, "One", room)
        with patch.object(AccountNotes, "get", autospec=True, side_effect=AccountNotes.get) as get:
            await send(adapter, "Two", room)
        return get.call_count

    monkeypatch.setattr(records, "PEOPLE_AT_ONCE", 1)
    adapter = worker()
    assert await reads_in(GROUP) == await reads_in(DIRECT)


async def test_a_room_past_the_limit_is_refused_before_any_key_is_claimed(
    server, worker, monkeypatch
):
    monkeypatch.setattr(encrypt, "MAX_MEMBERS", 3)
    refused = await send(worker(), "One", GROUP)
    assert isinstance(refused, Permanent) and "more than 3 members" in refused.reason
    assert not server.called("/keys/claim")


async def test_another_clients_device_is_left_alone(server, worker):
    listed = Device(server, BOT, server.device_id).listed
    server.create_room(plain := "!plain:example.org", ADA, BOT)
    adapter = worker()
    refused, (warning,) = await send(adapter, "One"), await adapter.warnings()
    assert isinstance(refused, Permanent) and "sign in again" in refused.reason
    assert "sign in again" in warning and server.device_keys[BOT] == {server.device_id: listed}
    assert isinstance(await send(adapter, "Two", plain), Done)


async def test_another_clients_identity_is_replaced_only_with_the_password(server, worker):
    identity = server.new_identity(BOT)
    for settings in ({}, {"password": "a wrong one"}):
        adapter = worker(**settings)
        assert isinstance(await send(adapter, "One"), Done)
        assert "unsigned" in (await adapter.warnings())[0]
    assert only_key(server.master_keys[BOT]) == identity and not server.is_bots_device_signed()
    await send(worker(password=PASSWORD), "Two")
    assert server.is_bots_device_signed() and await adapter.warnings() == []
    server.device_id = "OF_A_NEW_TOKEN"
    await send(worker(), "Three")
    assert server.is_bots_device_signed()


def _rename(server, device):
    server.device_keys[ADA]["OTHER"] = server.device_keys[ADA].pop(device.id)


def _swap_key(server, device):
    device.listed["keys"][f"curve25519:{device.id}"] = server.eve.curve25519


def _swap_self_signing_key(server, device):
    master = server.master_keys[ADA]
    server.new_identity(ADA)
    server.master_keys[ADA] = master


def _hide_identity(server, device):
    del server.master_keys[ADA]


def _vouch_for_itself(server, device):
    server.new_identity(ADA, vouched_for_by=device)


def _take_over(server, device):
    device.listed["user_id"] = EVE
    sign(device.listed, ADA, device.account, device.id)
    server.new_identity(ADA, vouched_for_by=server.ada)


@pytest.mark.parametrize(
    ("change", "is_trusted"),
    [
        (lambda server, device: None, True),
        (lambda server, device: server.new_identity(ADA, vouched_for_by=server.ada), True),
        (lambda server, device: server.new_identity(ADA), False),
        (lambda server, device: device.listed.update(signatures=[]), False),
        (lambda server, device: server.master_keys[ADA].update(keys={"a": 5}), False),
        (_rename, False),
        (_swap_key, False),
        (_swap_self_signing_key, False),
        (_hide_identity, False),
        (_vouch_for_itself, False),
        (_take_over, False),
    ],
)
def test_a_new_device_counts_only_if_the_pinned_identity_leads_to_it(change, is_trusted):
    server = KeyServer()
    pin, device = judged(server, None), server.new_device(ADA)
    change(server, device)
    assert (device.ed25519 in [each.ed25519 for each in judged(server, pin).trusted]) == is_trusted


def test_a_person_with_no_identity_keeps_their_first_devices():
    server = KeyServer()
    del server.master_keys[ADA]
    pin, later = judged(server, None), server.new_device(ADA, signed=False)
    assert [device.id for device in judged(server, pin).untrusted] == [later.id]
    as_shown = " ".join(later.ed25519[n : n + 4] for n in range(0, 43, 4))
    for keys in (as_shown, f"ed25519:{later.ed25519}=", "*"):
        assert judged(server, pin, trusted_keys=keys).untrusted == []
    with pytest.raises(ValidationError, match="43 characters"):
        judged(server, pin, trusted_keys=later.id)


def test_a_key_whose_groups_are_digits_stays_one_key():
    shown = "abc1 2345 +678 9abc " + "abcd " * 6 + "abc"
    for keys in (f"{shown}, *", [shown, "*"]):
        account = MatrixSettings(homeserver="http://127.0.0.1", token="t", trusted_keys=keys)
        assert account.trusted_keys == (shown.replace(" ", ""), "*")


def judged(server, pin, **settings):
    keys = (server.device_keys, server.master_keys, server.self_signing_keys)
    account = MatrixSettings(homeserver="http://127.0.0.1", token="t", **settings)
    return judge(Published(ADA, *(each.get(ADA, {}) for each in keys)), pin, account)


@pytest.mark.parametrize(
    "change",
    [
        {"hashes": {}},
        {"hashes": {"sha256": "é"}},
        {"iv": "AAAA"},
        {"key": {"k": "AAAA"}},
        {"key": 5},
    ],
)
def test_a_file_opens_only_whole_and_with_its_key(change):
    ciphertext, file = encrypt_file(b"forty-two")
    assert decrypt_file(ciphertext, file) == b"forty-two"
    for data, described in ((ciphertext, file | change), (ciphertext[:-1], file)):
        with pytest.raises(Unreadable):
            decrypt_file(data, described)
