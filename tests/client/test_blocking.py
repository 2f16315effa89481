"""The blocking client, with streams that do not simply end."""

import itertools
import sys

import pytest

from lastword_client.testing import FakeLastword


def test_a_stream_that_exits_the_program_does_not_hang_it():
    def stream():
        yield "So far"
        sys.exit("no more")

    lastword = FakeLastword()
    with lastword.client() as client:
        with pytest.raises(SystemExit, match="no more"):
            client.deliver("api:1", stream())
        assert client.deliver("api:1", "Again").delivered().text == "Again"


def test_a_turn_reads_no_stream_that_nobody_would_see():
    lastword, numbers = FakeLastword(), itertools.count()
    with lastword.client() as client:
        client.deliver("api:1", "Once", key="job")
        with client.turn("api:1", key="job") as turn:
            turn.stream(map(str, itertools.islice(numbers, 5)))
    assert next(numbers) == 0
