"""Installs Debian into a folder, from the mirrors that the host's apt uses."""

import os
import shutil
from pathlib import Path

from .cache import cached, run, write

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
INSTALLING = {
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",  # No package may start a service on the host.
    "etc/dpkg/dpkg.cfg.d/quick": "force-unsafe-io\npath-exclude=/usr/share/doc/*\n"
    "path-exclude=/usr/share/locale/*\n",
}


def mirror(label):
    """Returns the address of the archive with this label, or None if apt has no list of it."""
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}").split()
    return found[0] if found else None


def install(root, suite, packages):
    """Makes `root` a minimal Debian with these packages and all security updates."""
    run("cp", "-a", minimal(suite), root)
    shutil.copy("/etc/resolv.conf", root / "etc")
    shutil.copy("/etc/hosts", root / "etc")
    inside(root, "apt-get update --error-on=any && apt-get -y upgrade")
    inside(root, f"apt-get -y --no-install-recommends install {' '.join(packages)}")
    inside(root, "apt-get clean && rm -r /var/lib/apt/lists/*")
    write(root, {"etc/resolv.conf": "", "etc/hosts": "127.0.0.1 localhost\n"})


def minimal(suite):
    def bootstrap(folder):
        root, main, security = folder / "root", mirror("Debian"), mirror("Debian-Security")
        run("unshare", "--mount", "debootstrap", "--variant=minbase", suite, root, main)
        sources = f"deb {main} {suite} main\ndeb {security} {suite}-security main\n"
        write(root, {"etc/apt/sources.list": sources, **INSTALLING})

    return cached(suite, INSTALLING, bootstrap) / "root"


def inside(root: Path, script):
    """Runs a shell script in a chroot. Its mount of /proc ends with it."""
    proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
    namespaces = "unshare", "--pid", "--fork", "--mount-proc", f"--root={root}"
    return run(*namespaces, "sh", "-ec", script, env=ENVIRONMENT | proxies)
