from email.utils import formatdate

import httpx2
import pytest

from lastword_shared.platform import http

NOW = 1_700_000_000


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 3),
        ({"retry-after": "46"}, 46),
        ({"retry-after": formatdate(NOW + 600, usegmt=True)}, 600),
        ({"retry-after": formatdate(NOW - 600, usegmt=True)}, 3),
        ({"retry-after": "Fri, 01 Jan 99999 00:00:00 GMT"}, 3),
        ({"Retry-After-Ms": "45500", "retry-after": "46"}, 45.5),
        ({"retry-after-ms": "600000"}, 600),
        ({"retry-after-ms": "1e12"}, 86_400),
        ({"retry-after-ms": "soon", "retry-after": "46"}, 46),
        ({"retry-after-ms": "-1", "retry-after": "46"}, 46),
    ],
)
def test_a_wait_is_read_in_milliseconds_seconds_or_as_a_date(headers, expected, clock):
    clock.stop_at(NOW)
    assert http.retry_after(httpx2.Headers(headers), default=3) == expected
