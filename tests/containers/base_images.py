"""Stand-ins for the images that the Dockerfile and the compose file name, from Debian's packages.

Each function returns an archive that `docker load` and `ctr images import` read.
"""

import hashlib
import inspect
import json
import re
import shutil
from pathlib import Path

from . import debian, index
from .cache import cached, run, write

HERE = Path(__file__).parent
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def python():
    """Debian 12's Python 3.11, which also trusts the machine's package index.

    As in the official image, the standard library has no bytecode, there is no table of media
    types, and pip may install anywhere.
    """
    authority = (index.certificates() / "authority.pem").read_text()
    bundle = "/etc/ssl/certs/ca-certificates.crt"

    def fill(root):
        packages = "python3-venv", "python3-pip", "ca-certificates", "netbase", "tzdata"
        debian.install(root, "bookworm", packages)
        debian.inside(
            root,
            """
            ln -s /usr/bin/python3 /usr/local/bin/python
            find /usr/lib -name __pycache__ -prune -exec rm -r {} +
            rm /etc/mime.types /usr/lib/python3.11/EXTERNALLY-MANAGED
            """,
        )
        with (root / bundle[1:]).open("a") as file:
            file.write(authority)

    config = {
        "Env": [f"PATH={PATH}", "LANG=C.UTF-8", f"SSL_CERT_FILE={bundle}"],
        "Cmd": ["python3"],
    }
    return image("python:3.11-slim", fill, config, authority)


def redis():
    """Debian 12's Redis 7.0, with BusyBox for a shell and tools, as Alpine has it."""
    entrypoint = (HERE / "entrypoints/redis.sh").read_text()
    programs = "redis-server", "redis-cli", "busybox", "getent", "setpriv"

    def fill(root):
        whole = root.with_name("debian")
        debian.install(whole, "bookworm", ("redis-server", "busybox"))
        paths = [f"/usr/bin/{name}" for name in programs]
        libraries = re.findall(r"(/\S+) \(0x", debian.inside(whole, f"ldd {' '.join(paths)}"))
        files = " ".join({*paths, *libraries})
        debian.inside(whole, f"mkdir -p /kept/bin && cp -L --parents {files} /kept")
        (whole / "kept").rename(root)
        shutil.rmtree(whole)
        run("chroot", root, "/usr/bin/busybox", "--install", "-s", "/bin")
        write(
            root,
            {
                "usr/local/bin/docker-entrypoint.sh": entrypoint,
                "etc/passwd": "root:x:0:0::/:/bin/sh\nredis:x:999:1000::/data:/bin/false\n",
                "etc/group": "root:x:0:\nredis:x:1000:\n",
            },
        )
        run("install", "-d", "-m", "1777", root / "tmp")
        run("install", "-d", "-o", "999", "-g", "1000", root / "data")

    config = {
        "Env": [f"PATH={PATH}"],
        "Entrypoint": ["docker-entrypoint.sh"],
        "Cmd": ["redis-server"],
        "WorkingDir": "/data",
        "Volumes": {"/data": {}},
    }
    return image("redis:7.4-alpine", fill, config, entrypoint)


def postgres():
    """Debian 13's PostgreSQL 17, without the compiler that it uses for large queries."""
    entrypoint = (HERE / "entrypoints/postgres.sh").read_text()

    def fill(root):
        debian.install(root, "trixie", ("postgresql-17",))
        debian.inside(
            root,
            """
            rm -rf /var/lib/postgresql/17 /etc/postgresql/17 /usr/lib/postgresql/17/lib/bitcode
            rm -f /usr/lib/postgresql/17/lib/llvmjit* /usr/lib/*/libLLVM* /usr/lib/*/libz3*
            """,
        )
        write(root, {"usr/local/bin/docker-entrypoint.sh": entrypoint})

    config = {
        "Env": [
            f"PATH=/usr/lib/postgresql/17/bin:{PATH}",
            "PGDATA=/var/lib/postgresql/data",
            "LANG=C.UTF-8",
        ],
        "Entrypoint": ["docker-entrypoint.sh"],
        "Cmd": ["postgres"],
        "StopSignal": "SIGINT",
    }
    return image("postgres:17-alpine", fill, config, entrypoint)


def image(tag, fill, config, *inputs):
    """Packs the folder that `fill(root)` makes as an image of one layer."""

    def make(folder):
        root, layer = folder / "root", folder / "layer.tar"
        fill(root)
        run("tar", "--numeric-owner", "--exclude=./dev/*", "-cf", layer, "-C", root, ".")
        with layer.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        description = {
            "architecture": "amd64",
            "os": "linux",
            "created": "2000-01-01T00:00:00Z",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": [layer.name]}]
        parts = {"config.json": json.dumps(description), "manifest.json": json.dumps(manifest)}
        write(folder, parts)
        run("tar", "--remove-files", "-cf", "image.tar", *parts, layer.name, cwd=folder)
        shutil.rmtree(root)

    recipe = tag, inspect.getsource(fill), config, inputs
    return cached(tag.partition(":")[0], recipe, make) / "image.tar"
