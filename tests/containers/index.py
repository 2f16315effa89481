"""A package index inside the machine, so that a Dockerfile builds there unchanged.

The wheels are fetched on the host. The machine answers to the host names that uv.lock has, with
a certificate that the stand-in for the Python image trusts.
"""

import json
import re
import shutil
import sys
import tomllib
from collections import defaultdict
from urllib.parse import urlsplit

import trustme
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from .cache import ROOT, TOOLS, cached, run, write
from .machine import ADDRESS

UV = shutil.which("uv") or TOOLS / "uv/bin/uv"
PYTHON = {"python_version": "3.11", "python_full_version": "3.11.2"}
# The newest first, so that pip chooses among a library's wheels as uv will.
PLATFORMS = *(f"manylinux_2_{minor}_x86_64" for minor in range(36, 16, -1)), "manylinux2014_x86_64"
SITE = """
server {
    listen 443 ssl;
    ssl_certificate /mnt/index/server.pem;
    ssl_certificate_key /mnt/index/server.pem;
    root /mnt/index;
    location ~ /([^/]+[.]whl)$ { try_files /wheels/$1 =404; }
}
"""


def hosts():
    addresses = re.findall(r'(?:registry|url) = "(.*?)"', (ROOT / "uv.lock").read_text())
    return sorted({urlsplit(address).hostname for address in addresses})


def certificates():
    def make(folder):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "authority.pem")
        issued = authority.issue_cert(*hosts())
        issued.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")

    return cached("certificates", hosts(), make)


def site(projects, others):
    """Returns the index's folder, with all that these projects' builds need, and `others`."""
    pinned = [locked(project) for project in projects]
    loose = sorted({*others, *(name for project in projects for name in build_tools(project))})
    certificate = (certificates() / "server.pem").read_text()

    def make(folder):
        for requirements in pinned:
            download(folder / "wheels", "--no-deps", *requirements)
        for requirement in loose:
            download(folder / "wheels", requirement)
        pages = defaultdict(str)
        for wheel in (folder / "wheels").iterdir():
            name, *_ = parse_wheel_filename(wheel.name)
            pages[f"simple/{name}/index.html"] += f'<a href="/{wheel.name}">{wheel.name}</a>\n'
        write(folder, {**pages, "server.pem": certificate})

    return cached("index", (pinned, loose, PLATFORMS, certificate), make)


def locked(project):
    options = "--frozen", "--no-dev", "--all-extras", "--no-emit-project", "--no-hashes"
    lines = run(UV, "export", "--project", project, *options, "--no-header", "--no-annotate")
    requirements = map(Requirement, lines.splitlines())
    return [
        f"{each.name}{each.specifier}"
        for each in requirements
        if not each.marker or each.marker.evaluate(PYTHON)
    ]


def build_tools(project):
    backend = tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["requires"]
    return *backend, *re.findall(r'"(uv==.*?)"', (project / "Dockerfile").read_text())


def download(folder, *arguments):
    pip = UV, "tool", "run", "--python", sys.executable, "pip"
    target = "--python-version=3.11", *(f"--platform={name}" for name in PLATFORMS)
    run(*pip, "download", "--only-binary=:all:", *target, "--dest", folder, *arguments)


def serve(machine):
    """Serves /mnt/index to the machine's containers. Call it before Docker is first used."""
    records = " ".join(f"--host-record={host},{ADDRESS}" for host in hosts())
    machine.write("/etc/docker/daemon.json", json.dumps({"dns": [ADDRESS]}))
    machine.write("/etc/nginx/sites-enabled/default", SITE)
    machine.run(f"systemctl start nginx; dnsmasq --no-resolv --no-hosts --local=/#/ {records}")
