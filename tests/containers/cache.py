"""Keeps what is slow to make in .tools/containers, and makes it again when its recipe changes."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = (ROOT / ".tools").resolve()
CACHE = TOOLS / "containers"


def cached(name, recipe, make):
    """Returns the folder `name`, which `make(folder)` fills unless it was made from `recipe`."""
    folder, stamp = CACHE / name, CACHE / f"{name}.recipe"
    wanted = hashlib.sha256(repr(recipe).encode()).hexdigest()
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"Making {name} in .tools/containers ...", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.write_text(wanted)
    return folder


def run(*command, **options):
    """Runs a program on the host, and returns its output. A failure shows what it printed."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def write(root, files):
    """Writes a mapping of paths to text under `root`. Text with a shebang becomes executable."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
