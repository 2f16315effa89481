import gc
import os
import socket
from functools import partial
from pathlib import Path

import pytest
import trustme

from lastword.platform.testing.fixtures import settings_maker
from lastword_shared.clock import using
from lastword_shared.store import Store
from tests.support import redis, sharding
from tests.support.clock import MovableClock

# These install and run real servers, so pytest collects them only when it is given their path.
collect_ignore = ["containers", "real"]

gc.set_threshold(50_000)  # Imports and tests make many objects that are no garbage.


FAST = (
    *("text/test_maths", "text/test_mended", "text/test_paging", "text/test_rendering"),
    *("delivery/test_plan", "prompts/test_showing", "agent/test_wording", "ingress/test_reading"),
    *("providers/test_parsers", "providers/test_tags", "providers/test_retry_after"),
    *("providers/test_settings", "tools/test_schemas", "platforms/test_discord_markdown"),
    *("settings/test_masking", "settings/test_sources", "store/test_scripts", "terminal/test_view"),
    *("deploy/test_links", "test_claiming", "test_fair_semaphore", "test_logs", "test_pages"),
    *(
        "test_recurrence",
        "delivery/test_jobs",
        "test_notices",
        "delivery/test_offers",
        "text/test_blocks",
        "client/test_offers",
    ),
)
"""The files of `make test-fast`, which need no server."""


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Run only the tests that need no server.")


def pytest_ignore_collect(collection_path, config):
    is_a_test = collection_path.name.startswith("test_") and collection_path.suffix == ".py"
    return (config.getoption("fast") and is_a_test and not _is_fast(collection_path)) or None


def pytest_collection_finish():
    """The collector need not walk thousands of tests and their libraries again and again."""
    gc.freeze()


def _is_fast(path):
    return path.relative_to(Path(__file__).parent).with_suffix("").as_posix() in FAST


@pytest.fixture(autouse=True)
def no_socket_in_a_fast_test(request, monkeypatch):
    if _is_fast(request.path):
        assert "redis_url" not in request.fixturenames, "a fast test needs no Redis"
        for method in ("bind", "connect"):
            monkeypatch.setattr(socket.socket, method, lambda *_: pytest.fail("it opened a socket"))


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    if redis.PROGRAM:
        log = tmp_path_factory.mktemp("redis") / "redis.log"
        with redis.RedisServer(log.parent, "--logfile", str(log)) as server:
            yield redis.SharedServer(server.url)
            assert server.process.poll() is None, f"the tests' Redis has ended: {log.read_text()}"
    else:
        with redis.fake_on_a_port() as url:
            yield redis.SharedServer(url)


@pytest.fixture(scope="session")
def redis_url(shared_redis):
    return shared_redis.url


@pytest.fixture
def lastword_redis(redis_url):
    """The contracts of `lastword.platform.testing` use this in place of a Redis of their own."""
    return {"redis_url": redis_url, "shards": sharding.SHARDS}


@pytest.fixture
def make_settings(lastword_redis, shared_redis):
    """Settings on this test's own prefix; keywords are sections, as dicts."""
    with shared_redis.borrow() as prefix:
        yield partial(settings_maker(lastword_redis), prefix=prefix)


@pytest.fixture
def settings(make_settings):
    return make_settings()


@pytest.fixture
async def store(settings):
    store = Store(settings)
    yield store
    await store.close()


@pytest.fixture(scope="session", autouse=True)
def guarded_shards():
    with pytest.MonkeyPatch.context() as patch:
        sharding.guard(patch)
        yield


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("LASTWORD_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "ca.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(autouse=True)
def no_public_authority(request, monkeypatch, one_authority):
    """Each client would take 30 ms to load them. Only the tests of real servers download."""
    if not any(Path(__file__).parent / name in request.path.parents for name in collect_ignore):
        monkeypatch.setenv("SSL_CERT_FILE", one_authority)


@pytest.fixture
def clock():
    with using(MovableClock()) as movable:
        yield movable


@pytest.fixture
async def pipeline(make_settings, store, monkeypatch):
    from tests.support.pipeline import make_telegram_brisk, open_pipeline

    make_telegram_brisk(monkeypatch)
    async with open_pipeline(make_settings, store) as pipeline:
        yield pipeline
