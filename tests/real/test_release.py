"""Both packages of the last commit, as pip installs them elsewhere, with the newest libraries."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.real.install import ROOT, run
from tests.real.servers import serving
from tests.support.redis import free_port

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
ASK = """
import sys
from lastword_client import Client

with Client(sys.argv[1], "api-token") as client:
    print(client.ask("api:ann", "Which wheel is this?").delivered(timeout=60).text)
"""


@pytest.fixture(params=["file", "git URL"])
def requirements(request, tmp_path):
    """What pip is given for lastword, and for the client."""
    if request.param == "git URL":
        return f"git+{ROOT.as_uri()}", f"git+{ROOT.as_uri()}#subdirectory=client"
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    for project in "clone", "clone/client":
        run("uv", "build", "--quiet", "--no-config", "-o", tmp_path, tmp_path / project)
    names = "lastword", "lastword_client"
    return [tmp_path / f"{name}-{VERSION}-py3-none-any.whl" for name in names]


def pip_install(requirement, folder):
    """Returns the programs' folder of a new environment that has only this."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-compile", requirement], check=True)
    return folder / "bin"


def test_both_packages_install_and_answer_a_question(requirements, tmp_path):
    lastword = pip_install(requirements[0], tmp_path / "server") / "lastword"
    python = pip_install(requirements[1], tmp_path / "program") / "python"
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = {"PATH": os.environ["PATH"], "XDG_DATA_HOME": str(tmp_path)}
    env |= {"LASTWORD_HTTP__PORT": str(port), "LASTWORD_HTTP__API_TOKEN": "api-token"}

    def output(*command, **options):
        return subprocess.check_output(command, text=True, cwd=tmp_path, env=env, **options)

    assert output(lastword, "--version") == f"lastword {VERSION}\n"
    assert "Is it piped?" in output(lastword, "chat", input="Is it piped?\n")
    with serving([lastword, "up"], f"{url}/readyz", tmp_path / "up.log", cwd=tmp_path, env=env):
        assert "Which wheel is this?" in output(python, "-I", "-c", ASK, url)
