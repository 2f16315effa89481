"""What the bridge keeps on disk about each conversation. It has ids and digests, and no words."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from lastword_client import Question
from lastword_shared import clock, codec
from lastword_shared.codec import dig
from lastword_shared.errors import SettingsError
from .modes import NO_MODES, OfferedModes

log = logging.getLogger(__name__)

KEPT_SECONDS = 35 * 86_400
"""It is longer than a prompt can wait."""
MOST_RECORDS = 10_000
_MOST_IDS = 200
_SUFFIX = ".session"


@dataclass(frozen=True, slots=True)
class Waiting:
    """A request that has been put to a person, and whose decision has not been used."""

    call: str
    name: str
    digest: str
    question: str


@dataclass(slots=True)
class Record:
    session: str = ""
    offer: OfferedModes = NO_MODES
    generation: str = ""
    """It names the session in lastword's state, which an erasure empties."""
    is_confirmed: bool = False
    """Whether lastword has sent the generation back. A run that is stopped may not store it."""
    thread: str = ""
    questions: list[str] = field(default_factory=list)
    """These are the ids of the questions in the latest run's messages."""
    prompted: list[str] = field(default_factory=list)
    """These name the latest turns that the agent was prompted with."""
    waiting: dict[str, Waiting] = field(default_factory=dict)
    is_working: bool = False

    def matches(self, question: Question) -> bool:
        """Whether the session may go on, because nothing that it knows has left the history.

        A new thread alone does not say, since a stop brings one just as /retry and `forget` do.
        """
        if question.thread == self.thread:
            return True
        questions = _question_ids(question)
        if not self._is_named_in(question):
            return not self.is_confirmed and questions[:-1] == self.questions
        # The oldest questions leave the history in time, and one that waits is not in it yet.
        present = {*map(_turn_of, questions)}
        waiting = {each.question for each in self.waiting.values()}
        told = [turn for turn in map(_turn_of, self.questions) if turn not in waiting]
        kept = [*dropwhile(lambda turn: turn not in present, told)]
        return present.issuperset(kept) and bool(kept or not told)

    def begin(self, session: str, generation: str) -> None:
        self.session, self.generation, self.is_confirmed = session, generation, False

    def has_prompted(self, question: Question) -> bool:
        return _prompt_id(question) in self.prompted

    def note_run(self, question: Question) -> None:
        self.is_working, self.thread = True, question.thread
        self.is_confirmed = self.is_confirmed or self._is_named_in(question)
        # A scheduled question that gets no answer may never reach the history.
        self.questions = _question_ids(question)[: -1 if question.scheduled else None]
        self.prompted = [*self.prompted[-_MOST_IDS:], _prompt_id(question)]

    def note_request(self, ask: str, call: str, name: str, digest: str, question: Question) -> None:
        self.waiting = dict([*self.waiting.items()][-_MOST_IDS:])
        self.waiting[ask] = Waiting(call, name, digest, _turn_of(_question_ids(question)[-1]))

    def _is_named_in(self, question: Question) -> bool:
        return generation_in(question) == self.generation


def generation_in(question: Question) -> str:
    return dig(question.state, str, "acp_session")


def digest_of(*names: object) -> str:
    return hashlib.sha256(ascii(names).encode()).hexdigest()[:32]


def _question_ids(question: Question) -> list[str]:
    asked = (message for message in question.messages if message["role"] == "user")
    return [ascii(message.get("id"))[1:-1][:100] for message in asked][-_MOST_IDS:]


def _turn_of(question_id: str) -> str:
    """lastword ends an id with a digest, which changes when the question's photo is dropped."""
    return question_id.rpartition("-")[0] or question_id


def _prompt_id(question: Question) -> str:
    return digest_of(question.turn, _turn_of(_question_ids(question)[-1]))


class Records:
    """A folder with a file for each record, written in the event loop so that no writes cross."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, key: str) -> Record:
        try:
            return codec.load(Record, self._path(key).read_text())
        except FileNotFoundError:
            return Record()
        except ValueError:
            log.warning("%s is damaged, so its conversation gets a new session", self._path(key))
            return Record()

    def save(self, key: str, record: Record) -> None:
        """Returns once it is on the disk, or a crash could bring a used approval back."""
        draft = self._folder / f"draft{_SUFFIX}"
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(codec.dump(record))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path(key))
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def drop(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def expire(self) -> None:
        with suppress(OSError):
            files = [(path.stat().st_mtime, path) for path in self._folder.glob(f"*{_SUFFIX}")]
            for place, (written_at, path) in enumerate(sorted(files, reverse=True)):
                if place >= MOST_RECORDS or written_at < clock.now() - KEPT_SECONDS:
                    path.unlink()

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}{_SUFFIX}"


@contextmanager
def open_records(folder: Path) -> Iterator[Records]:
    """Holds the folder's lock, since two bridges would each run a process in the same session."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "bridge.lock", os.O_CREAT | os.O_WRONLY, 0o600)
    except OSError as error:
        raise SettingsError(f"--state: cannot write to {folder}: {error.strerror}") from None
    with os.fdopen(lock, "w"):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(f"another bridge uses {folder}: give this one a --state") from None
        yield Records(folder)
