import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from lastword_shared.platform.adapter import Unknown
from lastword_shared.platform.http import MAX_RESPONSE_BYTES, Http, Response, proxy_for


@pytest.fixture
async def server():
    async def answer(request):
        server.requests.append(request)
        if request.path == "/drop":
            request.transport.abort()
        if request.path == "/huge":
            return web.Response(body=bytes(MAX_RESPONSE_BYTES + 1))
        return web.Response(status=307, headers={"Location": "/elsewhere", "Set-Cookie": "a=b"})

    async with RawTestServer(answer) as server:
        server.requests = []
        yield server


@pytest.fixture
async def http(server):
    http = Http(f"http://localhost:{server.port}")
    yield http
    await http.close()


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_call_whose_connection_drops_is_not_repeated(http, server, method):
    await http.request("GET", "/")
    assert isinstance(await http.request(method, "/drop"), Unknown)
    assert [request.path for request in server.requests] == ["/", "/drop"]


async def test_no_redirect_is_followed_and_no_cookie_is_kept(http, server):
    for _ in range(2):
        assert (await http.request("POST", "/", json={})).status == 307
    assert [dict(request.cookies) for request in server.requests] == [{}, {}]


async def test_a_huge_response_is_not_kept(http):
    assert isinstance(await http.request("GET", "/huge"), Unknown)


@pytest.mark.parametrize(
    ("header", "expected"),
    [("7", 7), ("0.5", 0.5), ("", 1), ("soon", 1), ("-3", 1), ("nan", 1), ("1e9", 86_400)],
)
def test_retry_after_is_always_a_sane_wait(header, expected):
    assert Response(429, {"Retry-After": header}, b"").retry_after() == expected


def test_retry_after_may_be_a_date():
    date = formatdate(time.time() + 600, usegmt=True)
    assert 500 < Response(429, {"Retry-After": date}, b"").retry_after() <= 600


def test_the_environments_proxy_is_for_other_machines(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    assert proxy_for("https://api.example/bot") == "http://proxy.example:3128"
    assert proxy_for("https://inside.example:8443") is None
    assert proxy_for("https://127.0.0.1:8081") is None
