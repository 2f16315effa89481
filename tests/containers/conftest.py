import pytest

from . import base_images, host, images, index
from .compose import Chats, Folder
from .machine import booted, overlay


@pytest.fixture(scope="session", autouse=True)
def able_host():
    if missing := host.missing():
        pytest.exit("\n".join(["The containers cannot be tested here.", *missing]), returncode=1)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A machine of the module's own, on which Docker has built both versions before."""
    disk = overlay(tmp_path_factory.mktemp("machine") / "disk.qcow2", images.built() / "disk.qcow2")
    with (
        images.sources() as sources,
        booted(disk, {**sources, "postgres.tar": base_images.postgres()}) as machine,
    ):
        index.serve(machine)
        yield machine


@pytest.fixture(scope="module")
def chats(machine):
    return Chats(machine)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the containers' logs to the report of a failure."""
    report = yield
    for value in item.funcargs.values() if report.failed else ():
        if isinstance(value, Folder):
            report.sections.append(("docker compose logs", value.logs()))
    return report
