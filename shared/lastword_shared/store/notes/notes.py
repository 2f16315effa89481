"""Keeps the notes of model/notes.py. Each is a hash of its own, in its account's shard."""

import hashlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from dataclasses import dataclass

from lastword_shared import clock
from lastword_shared.errors import LimitExceeded, SettingsError
from lastword_shared.model import notes as limits
from lastword_shared.model.address import escaped
from lastword_shared.model.notes import Note
from lastword_shared.redis.link import Link
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Settings
from lastword_shared.settings.sealing import seal, unseal

SUBJECTS_AT_ONCE = 25


@dataclass(frozen=True)
class AccountNotes:
    """The `Notes` of one account."""

    shards: Shards
    settings: Settings
    account: str

    @property
    def can_keep_secrets(self) -> bool:
        return self.settings.secret_key is not None

    async def get(self, *names: str) -> dict[str, str]:
        _check_count(names)
        stored = [self._stored_name(name) for name in names]
        found = await self._link.script("read_notes", names=stored)
        return {
            name: _opened(self.settings, stored_name, sealed) if sealed else value
            for name, stored_name, (value, sealed) in zip(names, stored, found, strict=True)
            if value is not None or sealed
        }

    async def put(
        self, notes: Mapping[str, Note | None], expected: Mapping[str, str | None] | None = None
    ) -> bool:
        expected = expected or {}
        _check_count({*notes, *expected})
        _check_sizes([note for note in notes.values() if note])
        stored = {self._stored_name(name): note for name, note in notes.items()}
        values = [self._stored_value(name, note) if note else "" for name, note in stored.items()]
        digests = {self._stored_name(name): _digest(value) for name, value in expected.items()}
        link = self._link

        async def write(marks: list[list[str]] | None = None) -> object:
            changes = [_change(name, note) for name, note in stored.items()]
            return await link.script(
                "write_notes", *values, changes=changes, expected=digests, marks=marks
            )

        async with link.confirming():
            if (verdict := await write()) == "needs marks":
                verdict = await write(await self._marks_of(stored.values()))
        return verdict == 1

    async def forget(self, *, person: str = "", chats: Collection[str] = ()) -> None:
        """Erases those about this person, and about these chats or their threads."""
        async for names in _pages(self._link, f"{self.account}:"):
            await self._link.script("erase_notes", names=names, person=person, chats=list(chats))

    async def forget_all(self) -> None:
        link = self._link
        async for names in _pages(link, f"{self.account}:"):
            await link.command("DEL", *(link.key("note", name) for name in names))

    @property
    def _link(self) -> Link:
        return self.shards.of_account(self.account)

    async def _marks_of(self, notes: Iterable[Note | None]) -> list[list[str]]:
        """For each note, the marks of the erasures that would take it."""
        subjects = [
            [str(note.chat or f"{self.account}:"), *filter(None, [note.person])] if note else [""]
            for note in notes
        ]
        marks = []
        for first in range(0, len(subjects), SUBJECTS_AT_ONCE):
            some = subjects[first : first + SUBJECTS_AT_ONCE]
            marks += await self._link.script("fingerprint_notes", subjects=some)
        return marks

    def _stored_name(self, name: str) -> str:
        if len(name) > limits.NAME_CHARACTERS:
            raise LimitExceeded(f"a note's name may have {limits.NAME_CHARACTERS:,} characters")
        return ":".join([self.account, *map(escaped, name.split(":"))])

    def _stored_value(self, name: str, note: Note) -> str:
        if not note.is_secret:
            return note.value
        if not self.can_keep_secrets:
            raise SettingsError("a platform's secret can be kept only with LASTWORD_SECRET_KEY")
        return seal(self.settings, name, note.value)


def _change(name: str, note: Note | None) -> dict[str, object]:
    if note is None:
        return {"name": name}
    fields = {"digest": _digest(note.value)}
    if note.chat:
        fields["chat"] = str(note.chat)
    if note.person:
        fields["person"] = note.person
    return {
        "name": name,
        "fields": fields,
        "form": "sealed" if note.is_secret else "value",
        "lifetime": 0 if note.seconds is None else max(ms(note.seconds), 1),
        "age": ms(max(clock.now() - note.made_at, 0)),
    }


async def reseal_notes(shards: Shards, settings: Settings) -> set[str]:
    """Seals each secret note with the main key. Returns the accounts of any that no key opens."""
    unreadable = set()
    for link in shards:
        async for names in _pages(link, ""):
            found = await link.script("read_notes", names=names)
            for name, (_, old) in zip(names, found, strict=True):
                try:
                    if old:
                        new = seal(settings, name, unseal(settings, name, old))
                        await link.script("reseal_note", name=name, old=old, new=new)
                except SettingsError:
                    unreadable.add(name.partition(":")[0])
    return unreadable


async def _pages(link: Link, start: str) -> AsyncIterator[list[str]]:
    """The stored names that start so, as many at a time as one script may have."""
    head = link.key("note", "")
    async for keys in link.scan(f"{head}{start}*"):
        for first in range(0, len(keys), limits.NOTES_AT_ONCE):
            yield [key.removeprefix(head) for key in keys[first : first + limits.NOTES_AT_ONCE]]


def _opened(settings: Settings, name: str, sealed: str) -> str:
    if not settings.secret_key:
        raise SettingsError("a platform's secret is sealed: set LASTWORD_SECRET_KEY")
    return unseal(settings, name, sealed)


def _digest(value: str | None) -> str:
    return "" if value is None else hashlib.sha256(value.encode()).hexdigest()[:32]


def _check_count(names: Collection[str]) -> None:
    if len(names) > limits.NOTES_AT_ONCE:
        raise LimitExceeded(f"one call may name {limits.NOTES_AT_ONCE} notes")


def _check_sizes(notes: list[Note]) -> None:
    sizes = [len(note.value.encode()) for note in notes]
    if max(sizes, default=0) > limits.NOTE_BYTES or sum(sizes) > limits.BYTES_AT_ONCE:
        raise LimitExceeded(
            f"a note may have {limits.NOTE_BYTES:,} bytes, and one call {limits.BYTES_AT_ONCE:,}"
        )
