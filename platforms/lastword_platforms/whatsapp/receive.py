"""One number's way in: the webhook of its Meta app, with people's messages and our statuses."""

import asyncio
import hashlib
import hmac
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from weakref import WeakValueDictionary

from lastword_shared import clock, codec
from lastword_shared.codec import Json, as_objects, dig
from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.notes import Note
from lastword_shared.platform.adapter import Done
from lastword_shared.platform.inbound import Edit, Inbound, Press, Undelivered
from lastword_shared.platform.source import (
    Inlet,
    NotSigned,
    Post,
    Source,
    matches_secret,
    unavailable_after,
)
from lastword_shared.settings.accounts import Account
from . import WhatsAppSettings, content
from .client import CloudApi, message_id
from .contacts import WINDOW_SECONDS, Contacts
from .errors import OUTSIDE_THE_WINDOW, code_of, reason_for, resend_delay
from .messages import Heard, Update, inbound_of, pressed_value, quoted_id, updates_in
from .tracking import Sends, Tracker

log = logging.getLogger(__name__)

REDIS_SECONDS = 5
"""One message waits so long for Redis. Then Meta is asked to post it again."""
REMEMBERED_ANSWERS = 20

_listeners: dict[str, list["_Listener"]] = {}
"""This process's accounts, by `phone_number_id`. An app posts for all its numbers to one URL."""


class WhatsAppSource(Source):
    def __init__(self, name: str, account: WhatsAppSettings) -> None:
        self._name, self._account = name, account
        self._api = CloudApi(account)
        self._has_met_another_number = False

    async def run(self, inlet: Inlet) -> None:
        listener = _Listener(self._name, self._account, self._api, inlet)
        try:
            with (
                listener.registered(),
                inlet.parsing(listener.parse),
                inlet.serving(partial(self._webhook, inlet), self._handshake),
            ):
                await asyncio.Event().wait()
        finally:
            await self._api.close()

    def _handshake(self, query: Mapping[str, str]) -> str:
        token = self._account.verify_token.get_secret_value()
        is_ours = matches_secret(query.get("hub.verify_token"), token)
        if query.get("hub.mode") != "subscribe" or not is_ours:
            raise NotSigned("hub.mode must be subscribe, and hub.verify_token the verify_token")
        return query.get("hub.challenge", "")

    async def _webhook(self, inlet: Inlet, post: Post) -> list[asyncio.Future[bool]]:
        secret = self._account.app_secret
        digest = hmac.new(secret.get_secret_value().encode(), post.body, hashlib.sha256).hexdigest()
        if not matches_secret(post.headers.get("X-Hub-Signature-256"), f"sha256={digest}"):
            raise NotSigned("X-Hub-Signature-256 is missing, or was not made with the app_secret")
        handed_in = []
        for number, values in _values_by_number(post.body).items():
            is_meant = partial(self._speaks_for, number)
            if ours := [each for each in _listeners.get(number, ()) if is_meant(each.account)]:
                for listener in ours:
                    handed_in += await listener.take(values)
            elif any(map(is_meant, await inlet.all_accounts())):
                raise Unavailable("the account of that number is starting")
            elif not self._has_met_another_number:
                self._has_met_another_number = True
                log.warning("%s: ignores posts for numbers that have no account", self._name)
        return handed_in

    def _speaks_for(self, number: str, other: Account) -> bool:
        """The same secret proves that a post's signer may speak for that account too."""
        wanted = number, self._account.app_secret
        return isinstance(other, WhatsAppSettings) and (other.identity, other.app_secret) == wanted


def _values_by_number(body: bytes) -> dict[str, list[Json]]:
    try:
        # Unlike orjson, this takes half a surrogate pair, which would else cost the whole post.
        entries = json.loads(body).get("entry")
    except (ValueError, AttributeError, RecursionError):
        raise InvalidInput("the body is not a JSON object") from None
    values: dict[str, list[Json]] = {}
    for change in (
        each for entry in as_objects(entries) for each in as_objects(entry.get("changes"))
    ):
        value = dig(change, dict, "value")
        if change.get("field", "messages") in ("messages", "user_id_update"):
            number = dig(value, dict, "metadata").get("phone_number_id")
            values.setdefault(str(number), []).append(value)
    return values


class _Listener:
    """Hands in what signed posts hold for one account. All of it is safe to repeat."""

    def __init__(self, name: str, account: WhatsAppSettings, api: CloudApi, inlet: Inlet) -> None:
        self.account = account
        self._name, self._api, self._inlet = name, api, inlet
        self._contacts = Contacts(inlet.notes, account.phone_number_id)
        self._sends = Sends(inlet.notes, account.phone_number_id)
        self._listed = frozenset(account.allowed_users)
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        """They keep each person's messages in order while their notes are read."""

    @contextmanager
    def registered(self) -> Iterator[None]:
        number = self.account.phone_number_id
        _listeners.setdefault(number, []).append(self)
        try:
            yield
        finally:
            _listeners[number].remove(self)
            if not _listeners[number]:
                del _listeners[number]

    async def take(self, values: Sequence[Json]) -> list[asyncio.Future[bool]]:
        handed_in = []
        updates = [update for value in values for update in updates_in(value)]
        for update in sorted(updates, key=lambda update: update.seen.at):
            lock = self._locks.setdefault(update.seen.user_id or update.seen.number, asyncio.Lock())
            async with unavailable_after(REDIS_SECONDS), lock:
                if heard := await self._hear(update):
                    inbound = self._inbound(heard, update.seen.heard_at)
                    handed_in.append(self._inlet.hand_in(inbound))
        statuses = [each for value in values for each in as_objects(value.get("statuses"))]
        # Failures come last, since another status may show that the message has arrived.
        for status in sorted(statuses, key=lambda status: status.get("status") == "failed"):
            async with unavailable_after(REDIS_SECONDS):
                if failure := await self._note_status(status):
                    handed_in.append(self._inlet.hand_in(failure))
        return handed_in

    async def parse(self, payload: object) -> Inbound:
        return self._inbound(codec.convert(Heard, payload), clock.now())

    async def _hear(self, update: Update) -> Heard | None:
        ids = await self._contacts.meet(self._name, update.seen, self._first_admitted)
        if not (message := update.message):
            return None
        sender = await self._first_admitted(ids) or ids[0]
        if pressed_value(message):
            sender = await self._under_denied_id(sender, ids)
        quoted = quoted_id(message)
        is_own = any(dig(message, str, "context", key) in ids for key in ("from", "from_user_id"))
        page = await self._sends.page_id(quoted) if quoted and not is_own else ""
        others = tuple(each for each in ids if each != sender)
        return Heard(message, update.seen.at, ids[0], Person(sender, update.name), others, page)

    async def _first_admitted(self, ids: Sequence[str]) -> str | None:
        """Someone who is listed and denied counts too, so that the deny follows all their ids."""
        if listed := [each for each in ids if {"*", each} & self._listed]:
            return listed[0]
        for each in ids:
            if await self._inlet.allows(each):
                return each
        return None

    async def _under_denied_id(self, sender: str, ids: Sequence[str]) -> str:
        """A press has no `other_ids`, so one by someone who is denied comes from the denied id.

        Each id names a chat, and a rule on the chat counts.
        """
        if await self._inlet.allows(sender):
            for other in ids:
                if not await self._inlet.allows(sender, Address(self._name, other)):
                    return other
        return sender

    def _inbound(self, heard: Heard, heard_at: float) -> Inbound:
        inbound, payload = inbound_of(heard, self._name, self._api.download), asdict(heard)
        if isinstance(inbound, Edit):
            message = replace(inbound.message, payload=payload, heard_at=heard_at)
            return replace(inbound, message=message)
        if isinstance(inbound, Press):
            inbound = replace(inbound, answer=partial(self._answer_press, heard, heard_at))
        return replace(inbound, payload=payload, heard_at=heard_at)

    async def _answer_press(self, heard: Heard, heard_at: float, words: str) -> None:
        """A button cannot be taken away, so what comes of pressing it is said at most once."""
        if not words or heard.at < clock.now() - WINDOW_SECONDS:
            return
        chat, notes = Address(self._name, heard.chat), self._inlet.notes
        name = f"answered:{self.account.phone_number_id}:{heard.chat}"
        answer = ascii([pressed_value(heard.message), words]).encode()
        said = hashlib.blake2b(answer, digest_size=8).hexdigest()
        try:
            async with unavailable_after(REDIS_SECONDS):
                contact = await self._contacts.of(chat)
                stored = (await notes.get(name)).get(name)
                if said in (earlier := (stored or "").split()):
                    return
                latest = " ".join([*earlier, said][-REMEMBERED_ANSWERS:])
                note = Note(latest, WINDOW_SECONDS, chat, heard.chat, made_at=heard_at)
                if not await notes.put({name: note}, {name: stored}):
                    return
        except Unavailable:
            return
        outcome = await self._api.send(contact.address or heard.chat, content.text(words))
        if not isinstance(outcome, Done):
            log.warning("%s: a press got no answer (%s)", self._name, outcome)

    async def _note_status(self, status: Json) -> Undelivered | None:
        """Notes that WhatsApp has accepted the message, and returns its failure if it has one."""
        if not (sent := message_id(status.get("id"))):
            return None
        state = status.get("status")
        code = next(map(code_of, as_objects(status.get("errors"))), None)
        if echoed := dig(status, str, "biz_opaque_callback_data"):
            tracker = Tracker.read(echoed)
        else:
            tracker = await self._sends.tracker_of(sent, code if state == "failed" else None)
        if not tracker:
            return None
        progress = await self._sends.accepted(
            tracker, sent, state in ("delivered", "read", "played")
        )
        # A message may fail on one of a person's devices, and reach another.
        if state != "failed" or (progress and sent in progress.arrived):
            return None
        wait = resend_delay(code)
        if code == OUTSIDE_THE_WINDOW and progress and tracker.wrote_at is not None:
            # The adapter goes by this note, and sends a template or says why it cannot.
            chat = Address.parse(progress.chat)
            await self._contacts.close_window(chat, tracker.wrote_at, progress.tried_at)
            wait = 0
        return Undelivered(tracker.turn, tracker.first_id or sent, reason_for(code), wait)
