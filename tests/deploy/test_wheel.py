import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

from tests.support.deployment import ROOT, documents, text


def test_both_packages_the_image_and_the_changelog_have_one_version():
    projects = [tomllib.loads(text(f"{each}/pyproject.toml")) for each in (".", "client")]
    (kustomization,), guide = documents("k8s/base/kustomization.yaml"), text("docs/deploy.md")
    versions = {
        *(each["project"]["version"] for each in projects),
        kustomization["images"][0]["newTag"],
        *re.findall(r"/lastword:([\d.]+)", guide),
        re.findall(r"^## ([\d.]+)", text("CHANGELOG.md"), re.MULTILINE)[0],
    }
    assert len(versions) == 1, versions


def test_the_wheel_is_whole_and_chats_outside_the_checkout(tmp_path):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with ZipFile(built) as wheel:
        wheel.extractall(site)

    def scripts(folder):
        return {file.name for file in folder.rglob("*.lua")}

    assert scripts(site) == scripts(ROOT / "shared") != set()
    assert (site / "lastword_shared/archive/migrations/versions/v1_tables.py").exists()
    for folder, page in [
        ("producer", "lastword_producer/http/console/page"),
        ("platforms", "lastword_platforms/web/page"),
    ]:
        shipped = {file.name for file in (site / page).iterdir()}
        assert shipped == {file.name for file in (ROOT / folder / page).iterdir()}
    for package in (
        "lastword",
        "lastword_client",
        "lastword_shared",
        "lastword_platforms",
        "lastword_producer",
        "lastword_workers",
    ):
        assert (site / package / "py.typed").exists()

    # With -S, the .pth file that leads to the checkout is not read.
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")]),
        "XDG_DATA_HOME": str(tmp_path),
    }
    chat = subprocess.run(
        [sys.executable, "-S", "-m", "lastword", "chat"],
        input="hello from a wheel\n",
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert chat.returncode == 0, chat.stderr
    assert "hello from a wheel" in chat.stdout
