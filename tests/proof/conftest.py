import logging

import pytest

from lastword_shared.redis import link
from tests.proof.clockwork import Server, named_by_its_source
from tests.support.redis import RedisServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    logging.disable()
    with (
        RedisServer(tmp_path_factory.mktemp("redis")) as redis,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(link, "compile_script", named_by_its_source)
        server = Server(redis.port)
        yield server
        server.close()
    logging.disable(logging.NOTSET)
