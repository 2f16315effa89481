"""Where each `lastword up` on this machine keeps its data, so that two bots never share any.

Each has a folder with a Redis of its own. The first is the data folder itself, and `homes.json`
there says which instance has which.
"""

import fcntl
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256
from itertools import count
from pathlib import Path

from lastword_shared import codec
from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.store.fleet.announcements import bots_of


class Similarity(IntEnum):
    NONE = 0
    SAME_FOLDER = 1
    SAME_SETUP = 2
    """They have the same folder, accounts and secrets."""
    SAME_BOT = 3


@dataclass(frozen=True)
class Instance:
    """What tells one `lastword up` from another."""

    started_in: str
    """Its working folder, as a file URL."""
    prefix: str
    accounts: Mapping[str, str]
    """A digest of each account's bot, which is empty where the settings do not tell the bot."""
    secrets: str
    """A few digits of a digest: enough to see that tokens differ, and too few to guess one."""

    @classmethod
    def of(cls, settings: Settings) -> "Instance":
        accounts = dict.fromkeys(settings.all_accounts(), "") | bots_of(settings)
        secrets = sha256(ascii(sorted(secrets_of(settings))).encode()).hexdigest()[:4]
        return cls(Path.cwd().as_uri(), settings.prefix, accounts, secrets)

    def similarity(self, other: "Instance") -> Similarity:
        pairs = [(bot, other.accounts.get(name)) for name, bot in self.accounts.items()]
        same_bots = [mine == theirs for mine, theirs in pairs if mine and theirs]
        if self.prefix != other.prefix or not all(same_bots):
            return Similarity.NONE
        if same_bots:
            return Similarity.SAME_BOT
        if self.started_in != other.started_in:
            return Similarity.NONE
        same_setup = (self.accounts, self.secrets) == (other.accounts, other.secrets)
        return Similarity.SAME_SETUP if same_setup else Similarity.SAME_FOLDER


@dataclass(frozen=True)
class DataFolder:
    number: int
    resident: Instance
    """The instance that uses it. `homes.json` has it under this name."""

    @property
    def folder(self) -> Path:
        return _folder(self.number)


def data_folder() -> Path:
    # Redis changes its directory, so a relative path would name two places.
    base = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return base.expanduser().absolute() / "lastword"


def make_private(folder: Path) -> None:
    """Makes the folder if need be, and closes it to other users even if it was there before."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def known_folders() -> list[DataFolder]:
    path = data_folder() / "homes.json"
    try:
        return codec.load(list[DataFolder], path.read_text())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except ValueError:
        raise SettingsError(f"{path} is damaged: restore it, or set LASTWORD_REDIS_URL") from None


def folder_of(instance: Instance, folders: Sequence[DataFolder]) -> DataFolder | None:
    alike = [chosen for chosen in folders if instance.similarity(chosen.resident)]
    return max(alike, key=lambda chosen: instance.similarity(chosen.resident), default=None)


def assign_folder(instance: Instance, is_in_use: Callable[[Path], bool]) -> DataFolder:
    """Returns the folder that this instance had before, or else a new one."""
    make_private(data_folder())
    with (data_folder() / "homes.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folders = known_folders()
        before = folder_of(instance, folders)
        # With another setup, it is that one's successor only if that one has stopped.
        in_doubt = before and instance.similarity(before.resident) is Similarity.SAME_FOLDER
        if before and not (in_doubt and is_in_use(before.folder)):
            folders.remove(before)
            number = before.number
        else:
            # A folder that a running Redis uses is taken, whether or not it is listed.
            taken = {
                chosen.number for chosen in folders if chosen.resident.prefix == instance.prefix
            }
            number = next(n for n in count(1) if n not in taken and not is_in_use(_folder(n)))
        chosen = DataFolder(number, instance)
        draft = data_folder() / "homes.json.new"
        draft.write_text(codec.dump([chosen, *folders]))
        draft.replace(data_folder() / "homes.json")
        return chosen


def _folder(number: int) -> Path:
    return data_folder() if number == 1 else data_folder() / f"up-{number}"
