"""The image that the Dockerfile builds, and the guide's ways to add to it."""

import shlex
import tomllib

from tests.support.deployment import text
from .compose import Folder
from .images import CURRENT_TAG, RELEASE_TAG


def python(machine, image, code):
    return machine.run(f"docker run --rm --entrypoint python {image} -c {shlex.quote(code)}")


def libraries(machine, image):
    code = "import importlib.metadata as m; print(*(d.name.lower() for d in m.distributions()))"
    return set(python(machine, image, code).replace("_", "-").split())


def test_its_tag_is_its_version(machine):
    version = tomllib.loads(text("pyproject.toml"))["project"]["version"]
    assert CURRENT_TAG.endswith(f":{version}")
    assert version in machine.run(f"docker run --rm {CURRENT_TAG} --version")


def test_it_runs_as_its_own_user(machine):
    assert (
        python(machine, CURRENT_TAG, "import os; print(os.getuid(), os.getgid())")
        == "10001 10001\n"
    )


def test_it_has_every_extra_but_heic_and_testing(machine):
    installed = libraries(machine, CURRENT_TAG)
    of_the_last_release = {"slack-sdk", "discord.py", "opentelemetry-sdk"}
    assert of_the_last_release <= libraries(machine, RELEASE_TAG) & installed
    assert {"agent-client-protocol", "asyncpg", "vodozemac"} <= installed
    assert not {"pillow-heif", "pytest"} & installed


def test_a_start_compiles_nothing(machine):
    """A read-only container cannot keep bytecode, so all of it must be in the image."""
    changes = machine.run(
        f"docker run --name root --user 0 {CURRENT_TAG} config > /dev/null; docker diff root"
    )
    assert [line for line in changes.splitlines() if line.endswith(".pyc")] == []


def test_the_guides_dockerfile_adds_heic(machine):
    dockerfile = Folder(machine).block("FROM ")
    machine.run(f"docker tag {CURRENT_TAG} {dockerfile.split()[1]}")
    machine.run("docker build --tag extended -", stdin=dockerfile)
    code = "import os, pillow_heif; print(os.getuid(), pillow_heif.libheif_version())"
    assert python(machine, "extended", code).startswith("10001 1.")
