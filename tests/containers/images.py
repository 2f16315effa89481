"""Builds lastword's image in the machine, from this checkout and from the last release."""

import hashlib
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from . import base_images, index
from .cache import ROOT, cached, run
from .machine import booted, overlay, system

RELEASE = "7485822"
CURRENT_TAG, RELEASE_TAG = "lastword:0.2.0", "lastword:0.1.0"
ADDED_IN_THE_GUIDE = ["pillow-heif"]
BUILD_SECONDS = 2 * 3600


def release():
    """Returns a folder with the files of the last release."""

    def make(folder):
        run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", RELEASE)
        run("tar", "-xf", "source.tar", cwd=folder)

    return cached("release", RELEASE, make)


@contextmanager
def sources():
    """Yields what a machine needs in /mnt to build either version."""
    with tempfile.TemporaryDirectory(prefix="checkout-") as name:
        checkout = Path(name)
        listed = run(
            "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
        )
        files = [path for path in listed.split("\0") if (ROOT / path).is_file()]
        run("cp", "--parents", "--preserve=mode,timestamps", *files, checkout, cwd=ROOT)
        site = index.site([checkout, release()], ADDED_IN_THE_GUIDE)
        yield {"checkout": checkout, "release": release(), "index": site}


def with_base_images():
    """Returns the folder of a disk on which Docker has the stand-ins for Python and Redis."""
    archives = {"python.tar": base_images.python(), "redis.tar": base_images.redis()}

    def make(folder):
        with booted(overlay(folder / "disk.qcow2"), archives) as machine:
            for name in archives:
                machine.run(f"docker load --input /mnt/{name}")

    inputs = system() / "disk.qcow2", *archives.values()
    return cached("loaded", [path.stat().st_mtime_ns for path in inputs], make)


def built():
    """Returns the folder of `current.tar`, `release.tar` and a `disk.qcow2` that has both images.

    A build starts from the disk of the one before it, so that Docker's own cache does its work.
    """
    base, latest = with_base_images() / "disk.qcow2", with_base_images() / "latest.qcow2"

    def make(folder):
        disk = folder / "disk.qcow2"
        shutil.copy(latest, disk) if latest.exists() else overlay(disk, base)
        with booted(disk, shared) as machine:
            index.serve(machine)
            for name, source, tag in (
                ("current", "checkout", CURRENT_TAG),
                ("release", "release", RELEASE_TAG),
            ):
                build = f"docker build -t {tag} /mnt/{source} 2>&1 | tee /root/{name}.log"
                machine.run(build, timeout=BUILD_SECONDS)
                machine.download(f"docker save {tag}", folder / f"{name}.tar")
        latest.unlink(missing_ok=True)
        latest.hardlink_to(disk)

    with sources() as shared:
        return cached("built", (base.stat().st_mtime_ns, digest(shared["checkout"])), make)


def digest(checkout):
    """Returns a hash of the Dockerfile and of all that .dockerignore lets into a build."""
    rules = (checkout / ".dockerignore").read_text().splitlines()
    names = "Dockerfile", *(rule[1:] for rule in rules if rule.startswith("!"))
    files = run("find", *names, "-type", "f", "-exec", "sha256sum", "{}", "+", cwd=checkout)
    return hashlib.sha256("".join(sorted(files.splitlines())).encode()).hexdigest()
