"""Reads an account's folder, on the replica that leads.

The header alone decides whether a mail is fetched. Each sender's mails are stored in order, and
senders side by side. A large mail comes over a connection of its own, so that no other waits.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lastword_shared import clock, codec
from lastword_shared.model.address import Address
from lastword_shared.model.notes import Note
from lastword_shared.notices import Notice
from lastword_shared.platform.adapter import BadCredentials
from lastword_shared.platform.inbound import Message, Unreadable
from lastword_shared.platform.source import Inlet, Source, insist, until_stored
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.tasks import Backoff, cancel, first_of
from . import EmailSettings
from .content import MALFORMED
from .headers import Header
from .imap import HEADERS_AT_ONCE, Declined, Folder, Listed, Mailbox
from .login import NoAccess, access_tokens
from .messages import empty_message, read_message, refused
from .progress import PAGE_SIZE, REMEMBERED, Position, Progress
from .threads import Placement, Thread, Threads

log = logging.getLogger(__name__)

SMALL_BYTES = 200_000
MOST_PENDING = 200
MOST_UNREAD = 50_000
"""Of a rebuilt folder or a backlog, only so many of the latest mails are looked at."""
DOWNLOAD_TRIES, CONNECT_TRIES = 3, 10
REFUSED_SECONDS = 60
"""Servers lock an account that tries a wrong password often."""
DAY = 86_400

_memory = FairSemaphore(100_000_000, 25_000_000, 50_000_000)
"""The bytes of mail that all the accounts of a process hold at once."""
_readers = FairSemaphore(3, 1, 2)
"""The threads that take mail apart. They come from the pool that also looks up hosts."""


class EmailSource(Source):
    def __init__(self, name: str, account: EmailSettings) -> None:
        self.name, self.account = name, account
        self._tokens = access_tokens(account)
        self.mailbox = Mailbox(account, self._tokens)
        self.backoff = Backoff(f"{name}: reading mail", longest=30)
        self.started_at = clock.now()
        self.failures: Counter[int] = Counter()
        """By their UIDs, how often mails that are still to be stored could not be fetched."""
        self.postponed: dict[int, float] = {}
        """By their UIDs, when to ask again for the headers that the server has not given."""

    async def run(self, inlet: Inlet) -> None:
        try:
            await inlet.lead(partial(self._keep_reading, inlet))
        finally:
            await self._tokens.close()

    def forget_uids(self) -> None:
        self.failures.clear()
        self.postponed.clear()

    async def _keep_reading(self, inlet: Inlet) -> None:
        self.forget_uids()  # Another replica may have met a rebuild since this one last led.
        while True:
            progress = Progress(inlet, await inlet.cursors())
            try:
                async with self.mailbox.connect() as folder:
                    await _Reading(self, inlet, folder, progress).run()
            except NoAccess as error:
                is_refused = isinstance(error.outcome, BadCredentials)
                await self.backoff.failed(str(error), REFUSED_SECONDS if is_refused else 0)


class _Reading:
    """The work of one connection. What it leaves undone, the next one finds again."""

    def __init__(
        self, source: EmailSource, inlet: Inlet, folder: Folder, progress: Progress
    ) -> None:
        self._source, self._name, self._account = source, source.name, source.account
        self._inlet, self._folder, self._progress = inlet, folder, progress
        self._threads = Threads(inlet.notes)
        self._listed_uid = 0
        self._pending: dict[int, asyncio.Task[None]] = {}
        self._latest: dict[str, asyncio.Task[None]] = {}
        """By sender, the last of their mails that is pending."""
        self._failed: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        self._downloads = asyncio.Semaphore(2)

    async def run(self) -> None:
        try:
            await first_of(self._follow(), self._raise_failure())
        finally:
            await cancel(*self._pending.values())

    async def _raise_failure(self) -> None:
        (await self._failed.get()).result()

    async def _follow(self) -> None:
        await self._find_position()
        postponed = self._source.postponed
        while True:
            new = await self._folder.uids_after(self._listed_uid)
            due = {uid for uid, at in postponed.items() if at <= clock.monotonic()}
            uids = sorted(due | (set(new) - postponed.keys()))
            for start in range(0, len(uids), HEADERS_AT_ONCE):
                await self._take_batch(uids[start : start + HEADERS_AT_ONCE])
                await self._save()
            self._source.backoff.succeeded()
            if not uids:
                await self._folder.wait(self._account.poll_seconds)

    async def _find_position(self) -> None:
        folder, progress = self._folder, self._progress
        numbering = f"{self._account.server} {folder.validity}"
        if not progress.position.numbering:
            first = await folder.uid_before_last(REMEMBERED + 2 * PAGE_SIZE)
            last = await folder.uid_before_last(0)
            progress.position = Position(numbering, first, last, self._source.started_at)
        elif progress.position.numbering != numbering:
            log.warning("%s: the mailbox was rebuilt, so its mails are looked through", self._name)
            progress.position = replace(progress.position, numbering=numbering, uid=0, old_uid=0)
            self._source.forget_uids()
        self._listed_uid = max(progress.position.uid, await folder.uid_before_last(MOST_UNREAD))
        if self._listed_uid > progress.position.uid:
            log.warning("%s: only the latest %d mails are looked at", self._name, MOST_UNREAD)
        await self._save()

    async def _save(self) -> None:
        unfinished = [*self._pending, *self._source.postponed]
        self._progress.advance(min([self._listed_uid, *(uid - 1 for uid in unfinished)]))
        await self._progress.save()

    async def _take_batch(self, uids: Sequence[int]) -> None:
        """After a failure it asks for each mail alone, so that only the one at fault waits."""
        failures, postponed = self._source.failures, self._source.postponed
        if len(uids) > 1 and failures[uids[0]]:
            for uid in uids:
                await self._take_batch([uid])
            return
        try:
            listed = await self._folder.headers(uids)
        except NoAccess as error:
            failures[uids[0]] += 1
            if len(uids) == 1:
                log.warning("%s: the server does not give out mail %d", self._name, uids[0])
                postponed[uids[0]] = clock.monotonic() + 4 ** min(failures[uids[0]] - 1, 5)
            if len(uids) > 1 or not isinstance(error, Declined):
                raise
            return
        headers = await asyncio.to_thread(lambda: [Header(m.header, m.arrived_at) for m in listed])
        for mail, header in zip(listed, headers, strict=True):
            await self._take(mail, header)
        for uid in uids:
            postponed.pop(uid, None)
        self._listed_uid = max(self._listed_uid, uids[-1])

    async def _take(self, mail: Listed, header: Header) -> None:
        """Leaves a mail, or starts the task that stores it."""
        progress, position = self._progress, self._progress.position
        if mail.uid <= position.old_uid and mail.arrived_at < position.started_at:
            return progress.remember(header.fingerprint, header.dated_at)
        if progress.knows(header.fingerprint, header.dated_at):
            return None
        if why := await self._why_ignored(header):
            sender = header.sender.id or "an unknown sender"
            log.info("%s: ignored mail %d from %s: %s", self._name, mail.uid, sender, why)
            return progress.remember(header.fingerprint, header.dated_at)
        if len(self._pending) >= MOST_PENDING:
            await asyncio.wait(self._pending.values(), return_when=asyncio.FIRST_COMPLETED)
        data, sender = await self._download_if_small(mail), header.sender.id
        task = asyncio.create_task(self._store(mail, header, data, self._latest.get(sender)))
        self._pending[mail.uid] = self._latest[sender] = task
        task.add_done_callback(partial(self._settle, sender))

    def _settle(self, sender: str, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            self._failed.put_nowait(task)
        elif self._latest.get(sender) is task:
            del self._latest[sender]

    async def _why_ignored(self, header: Header) -> str:
        inlet, why = self._inlet, header.why_ignored(self._account)
        if not header.address or header.sender.id in self._account.own_addresses:
            return why
        room = Address.of(self._name, header.sender.id)
        if not why:
            return "" if await inlet.admits(header.sender, room) else "the sender is not allowed"
        if await inlet.allows(header.sender.id):  # Spam would crowd out the rest.
            message = empty_message(header, Placement(room))
            await inlet.note_ignored(message, "automatic" if header.why_automatic() else "unproven")
        return why

    async def _download_if_small(self, mail: Listed) -> bytes | None:
        """One that has failed here before goes the way of a large one."""
        failures = self._source.failures
        if mail.size > min(SMALL_BYTES, self._account.mail_bytes) or failures[mail.uid]:
            return None
        try:  # Exchange only estimates a size.
            data = await self._folder.download(mail.uid, 2 * SMALL_BYTES)
        except NoAccess:
            failures[mail.uid] += 1
            raise
        return data if 0 < len(data) < 2 * SMALL_BYTES else None

    async def _store(
        self, mail: Listed, header: Header, data: bytes | None, before: asyncio.Task[None] | None
    ) -> None:
        if before:
            await before
        place = partial(
            self._threads.place,
            self._name,
            header.sender.id,
            header.references,
            header.id or header.key,
        )
        placement = await insist(self._name, place)
        message = empty_message(header, placement)
        most = self._account.mails_per_day
        earlier = await insist(self._name, partial(self._count, message))
        if earlier > most:
            log.info("%s: ignored mail %d: its sender is past mails_per_day", self._name, mail.uid)
        else:
            await insist(self._name, partial(self._note_thread, header, placement, message))
            if earlier == most:
                await self._hand_in(refused(message, Notice("email.too_many", most=most)))
            else:
                await self._ask(mail, header, placement, data)
        self._progress.remember(header.fingerprint, header.dated_at)
        del self._pending[mail.uid], self._source.failures[mail.uid]
        await self._save()

    async def _count(self, message: Message) -> int:
        """Counts a mail once, and returns how many of its sender's came in the day before it."""
        notes, sender = self._inlet.notes, message.sender.id
        name = f"recent:{sender}"
        stored = codec.load(dict[str, int], (await notes.get(name)).get(name, "{}"))
        recent = {key: at for key, at in stored.items() if at > message.sent_at - DAY}
        if message.key[:10] not in recent and len(recent) <= self._account.mails_per_day:
            recent[message.key[:10]] = int(message.sent_at)
            room = Address.parse(message.chat.room)
            note = Note(codec.dump(recent), DAY, room, sender, made_at=message.heard_at)
            await notes.put({name: note})
        return [*recent, message.key[:10]].index(message.key[:10])

    async def _note_thread(self, header: Header, placement: Placement, message: Message) -> None:
        references = (*header.references, *filter(None, [header.id]))
        thread = Thread(
            str(placement.chat), header.address, header.subject, references, placement.is_a_programs
        )
        await self._threads.put(thread, message.heard_at)

    async def _ask(
        self, mail: Listed, header: Header, placement: Placement, data: bytes | None
    ) -> None:
        """Hands in the mail, or else the notice that says why it cannot be read."""
        most = self._account.mail_bytes
        async with _memory.hold(self._name, header.sender.id, mail.size):
            try:
                if mail.size <= most:
                    data = data or await self._download(mail)
                if not data or len(data) > most:
                    raise Unreadable(Notice("email.too_large", most=most))
                read = partial(read_message, self._account, header, placement, data)
                async with _readers.hold(self._name, header.sender.id):
                    message = await asyncio.to_thread(read)
            except Unreadable as problem:
                message = refused(empty_message(header, placement), problem.notice)
            except Exception as error:  # It would fail again. Its text may quote the mail.
                log.error("%s: mail %d raised %s", self._name, mail.uid, type(error).__name__)
                message = refused(empty_message(header, placement), MALFORMED)
            await self._hand_in(message)

    async def _download(self, mail: Listed) -> bytes:
        """An outage ends the main connection too, and so this task before it gives up."""
        backoff, tries = Backoff(f"{self._name}: a download", longest=60), 0
        for _ in range(CONNECT_TRIES):
            with suppress(NoAccess):
                async with self._downloads, self._source.mailbox.connect() as folder:
                    if folder.validity == self._folder.validity:
                        tries += 1
                        if data := await folder.download(mail.uid, self._account.mail_bytes + 1):
                            return data
            if tries == DOWNLOAD_TRIES:
                break
            await backoff.failed(f"mail {mail.uid} did not come")
        raise Unreadable(Notice("email.not_downloaded"))

    async def _hand_in(self, message: Message) -> None:
        await until_stored(self._inlet, message, self._inlet.hand_in(message))
