"""What the host must have, in order to make and run the machine."""

import os
import platform
import shutil
import subprocess

from . import debian
from .cache import ROOT
from .images import RELEASE

PACKAGE_OF = {
    "debootstrap": "debootstrap",
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mkfs.ext4": "e2fsprogs",
    "ssh": "openssh-client",
    "git": "git",
}


def missing():
    """Returns a sentence for each thing that is missing."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        return ["The host must be Debian on x86-64."]
    if os.geteuid():
        return ["Run this as root, which debootstrap needs."]
    problems = []
    if packages := [name for program, name in PACKAGE_OF.items() if not shutil.which(program)]:
        problems.append(f"Programs are missing. Run: apt-get install {' '.join(packages)}")
    if not (debian.mirror("Debian") and debian.mirror("Debian-Security")):
        problems.append("apt must know Debian's main and security archives. Run: apt-get update")
    if not succeeds("unshare", "--pid", "--fork", "--mount-proc", "true"):
        problems.append("Root may not make namespaces here. A container must be privileged.")
    if "git" not in packages and not succeeds("git", "-C", ROOT, "cat-file", "-e", RELEASE):
        problems.append(f"This clone lacks commit {RELEASE}. Run: git fetch --unshallow")
    return problems


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0
