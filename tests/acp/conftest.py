import sys

import pytest

from tests.support.bridge import Bridge, Thread

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]  # They read /proc.


@pytest.fixture
def bridge(tmp_path):
    bridge = Bridge(tmp_path)
    yield bridge
    bridge.kill()


@pytest.fixture
def thread(bridge):
    return Thread(bridge)
