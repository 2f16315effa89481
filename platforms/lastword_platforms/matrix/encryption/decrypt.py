"""Decrypts a room's events, and says of each whether it is surely its sender's."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

import orjson
from cachetools import TTLCache
from vodozemac import MegolmMessage

from lastword_platforms.matrix import room_id
from lastword_platforms.matrix.client import RoomEvent
from lastword_shared import clock
from lastword_shared.codec import Json, as_object, dig
from lastword_shared.model.address import Address
from lastword_shared.platform.inbound import FetchFailed
from lastword_shared.tasks import wait_for
from .encoding import MEGOLM
from .inbox import Inbox
from .olm import Olm, Recipient
from .records import Transaction, in_batches
from .room_keys import RoomKey, RoomKeys
from .trust import Trust

log = logging.getLogger(__name__)

TRUST_SECONDS = 10
"""How long a device that was found trustworthy is not looked up again."""
REPAIR_SECONDS = 3600


class Decryptor:
    def __init__(self, olm: Olm, trust: Trust, inbox: Inbox) -> None:
        self._olm, self._trust, self.inbox = olm, trust, inbox
        self._records, self.device = olm.records, olm.device
        self._trusted = TTLCache[str, set[tuple[str, str]]](1000, TRUST_SECONDS, clock.monotonic)

    async def decrypt_old(self, room: Address, event: RoomEvent) -> RoomEvent:
        """For an event that was looked up. What cannot be vouched for has a `flaw`."""
        opened, _ = await self._open(room, event, await self._key_for(room, event))
        return opened

    async def decrypt_new(
        self, room: Address, event: RoomEvent, heard_at: float | None
    ) -> RoomEvent | None:
        """None for a replay. With `heard_at`, a monotonic time, it waits for a late key."""
        while True:
            arrival = self.inbox.arrival
            key = await self._key_for(room, event)
            opened, index = await self._open(room, event, key)
            seconds = 0 if heard_at is None else self.inbox.seconds_to_wait(heard_at)
            if index is not None or seconds <= 0:
                break
            await wait_for(arrival, seconds)
        if index is None:
            with suppress(FetchFailed):
                await self._ask_for_keys(room, event.sender)
            return opened
        is_replay = partial(RoomKeys(room, event.sender).is_replay, event.session_id, index, event)
        if await self._records.change(is_replay):
            log.warning("%s: ignored %r, which repeats an earlier message", room, event.id)
            return None
        return opened

    async def _key_for(self, room: Address, event: RoomEvent) -> RoomKey | None:
        find = partial(RoomKeys(room, event.sender).find, event.session_id)
        return await self._records.change(find)

    async def _open(
        self, room: Address, event: RoomEvent, key: RoomKey | None
    ) -> tuple[RoomEvent, int | None]:
        """Also returns the message's index, if it could be decrypted."""
        unreadable = replace(event, flaw="undecryptable"), None
        if not key or event.content.get("algorithm") != MEGOLM:
            return unreadable
        try:
            message = MegolmMessage.from_base64(dig(event.content, str, "ciphertext"))
            decrypted = key.session.decrypt(message)
            payload = as_object(orjson.loads(decrypted.plaintext))
        except ValueError:
            return unreadable
        if payload.get("room_id") != room_id(room):
            return unreadable
        content = dig(payload, dict, "content")
        # The homeserver can change the relation that is in the clear, so an encrypted copy wins.
        clear = {name: part for name, part in event.content.items() if name == "m.relates_to"}
        opened = RoomEvent(
            event.fields | {"type": dig(payload, str, "type"), "content": clear | content},
            encrypted=event.fields,
            flaw=None if await self._is_trusted(event.sender, key) else "unverified",
            doubts_a_reply_to_the_bot=not _may_reply_to(self.device.user, content),
        )
        return opened, decrypted.message_index

    async def _is_trusted(self, user: str, key: RoomKey) -> bool:
        device = key.curve25519, key.ed25519
        if user == self.device.user or device in self._trusted.get(user, ()):
            return True
        pin = (await self._trust.devices_of([user]))[user]
        found = self._trusted[user] = {(each.curve25519, each.ed25519) for each in pin.trusted}
        return device in found

    async def _ask_for_keys(self, room: Address, user: str) -> None:
        """Opens new channels to a person's devices. A client takes that to mean that the old one
        was broken, and sends its room key again with its next message."""
        name = f"repaired:{room.chat}:{user}"
        if await self._records.get(float, name):
            return
        own, pins = await self.device.keys(), await self._trust.devices_of([user])
        for batch in in_batches([Recipient(user, device) for device in pins[user].trusted]):
            await self._olm.send(own, "m.dummy", {each: {} for each in batch}, anew=batch)

        async def note(transaction: Transaction) -> None:
            transaction.put(name, clock.now(), REPAIR_SECONDS, room, user)

        await self._records.change(note)


def _may_reply_to(bot: str, content: Json) -> bool:
    """A homeserver could pass a "yes" to a colleague off as a reply to the bot's prompt. But it
    cannot change whom the message mentions, and a client lists there the author that it answers."""
    listed = dig(content, list, "m.mentions", "user_ids")
    return bot in listed if listed else "m.relates_to" in content
