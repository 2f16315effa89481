import asyncio
import json
import socket
import ssl
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial

import aiohttp
import httpx2
import openai
import pytest
import trustme
import uvloop

from lastword.platform.testing.waiting import until
from lastword_producer.backends.builtin.providers import transport
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.builtin.providers.transport import Transport
from lastword_producer.backends.model_request import ModelRequest
from lastword_shared.model.messages import ModelMessage
from lastword_shared.settings.providers import ProviderSettings
from tests.support.models import APIS, ModelServer, Say


class Silent:
    text = reasoning = reset = lambda *_: None


HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
LAST_CHUNK = b"0\r\n\r\n"
OPENING = "x" * 120


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a certificate that clients trust."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


@pytest.fixture
def paused(monkeypatch):
    """The sockets that were paused until a beat."""
    sockets, resume = [], Transport._resume
    monkeypatch.setattr(
        Transport, "_resume", lambda self: (sockets.extend(self._paused), resume(self))
    )
    return sockets


def chunk_of(text, gzip=None, **more):
    data = f"data: {json.dumps({'choices': [{'delta': {'content': text}, **more}]})}\n\n".encode()
    if gzip:
        data = gzip.compress(data) + gzip.flush(zlib.Z_SYNC_FLUSH)
    return b"%x\r\n%b\r\n" % (len(data), data)


async def text_from(url):
    chain = Chain([ProviderSettings(base_url=url, model="any")], stall_seconds=20)
    try:
        reply = await chain.reply(ModelRequest("", [ModelMessage("user", "Hi")]), Silent())
        return reply.message.text
    finally:
        await chain.close()


@pytest.mark.parametrize("api", APIS)
async def test_streams_that_are_read_on_the_beat_come_whole_on_connections_fit_to_reuse(
    api, paused
):
    deltas = ["x" * 120, *"abcde"]
    async with ModelServer(Say(deltas, pace=0.05)) as model:
        chain = Chain([model.provider(api)], stall_seconds=20)
        for _ in range(2):
            asked = (
                chain.reply(ModelRequest("", [ModelMessage("user", "Hi")]), Silent())
                for _ in range(60)
            )
            assert {reply.message.text for reply in await asyncio.gather(*asked)} == {
                "".join(deltas)
            }
        await chain.close()
    assert len(model.requests) == 120
    assert paused, "the way to the SDK's socket has changed"


async def test_a_body_of_many_chunks_that_nobody_reads_holds_its_sender_back_and_stays_whole():
    pieces = [b"%099d\n" % number for number in range(200_000)]
    begin = asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        await begin.wait()
        writer.write(b"".join(b"64\r\n%b\r\n" % piece for piece in pieces) + b"0\r\n\r\n")
        writer.close()

    hooks = {"response": [transport._note_source]}
    async with (
        await asyncio.start_server(serve, "127.0.0.1", 0) as server,
        openai.DefaultAioHttpClient(event_hooks=hooks) as client,
    ):
        request = httpx2.Request("GET", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        response = await client.send(request, stream=True)
        async with aclosing(response), aclosing(transport._body(response)) as chunks:
            begin.set()
            await asyncio.sleep(0.3)
            reads = [chunk async for chunk in chunks]
    assert b"".join(reads) == b"".join(pieces)
    assert max(map(len, reads)) < 5_000_000


@pytest.mark.parametrize(
    ("is_cut", "is_gzip", "burst"),
    [(False, False, 0), (True, False, 0), (True, True, 0), (False, False, 15_000)],
    ids=["whole", "cut after its end marker", "compressed and cut", "after a burst"],
)
def test_a_reply_over_tls_keeps_its_end_if_the_server_closes_during_a_rest(
    is_cut, is_gzip, burst, tls, monkeypatch
):
    requests, resting = [], asyncio.Event()
    monkeypatch.setattr(transport, "on_the_beat", lambda *_: resting.set() or 0.2)
    chunk = partial(chunk_of, gzip=is_gzip and zlib.compressobj(wbits=31))

    async def serve(reader, writer):
        requests.append(await reader.readuntil(b"Hi"))
        writer.write(HEAD + b"Content-Encoding: gzip\r\n" * is_gzip + b"\r\n" + chunk("x" * 120))
        await resting.wait()
        for _ in range(burst // 1000):
            writer.write(b"".join(chunk("y") for _ in range(1000)))
            await writer.drain()
        writer.write(chunk(" The end.", finish_reason="stop") + (b"" if is_cut else b"0\r\n\r\n"))
        await asyncio.sleep(0.01)
        writer.transport.abort()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
            return await text_from(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")

    assert uvloop.run(ask()) == "x" * 120 + "y" * burst + " The end."
    assert len(requests) == 1


def reply_after_a_pause(run, tls, rest, monkeypatch, *, resets=False):
    """Asks a server that takes one request, sends `rest` during the first pause, and hangs up."""
    pausing = threading.Event()
    monkeypatch.setattr(transport, "on_the_beat", lambda *_: pausing.set() or 0.05)

    def serve():
        with listener:
            peer, _ = listener.accept()
        peer.settimeout(20)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if resets:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with tls.wrap_socket(peer, server_side=True) if tls else peer as peer:
            while peer.recv(65536)[-1] != ord("}"):
                pass
            peer.sendall(HEAD + b"\r\n" + chunk_of(OPENING))
            assert pausing.wait(20)
            peer.sendall(rest)

    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(20)
    url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}/v1"
    with ThreadPoolExecutor() as threads:
        serving = threads.submit(serve)
        text = run(text_from(url))
        serving.result()
    return text


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("is_tls", [False, True], ids=["TCP", "TLS"])
@pytest.mark.parametrize(
    ("burst", "ending", "resets"),
    [
        pytest.param(3, LAST_CHUNK, False, id="closed"),
        pytest.param(3, LAST_CHUNK, True, id="reset"),
        pytest.param(3, b"", False, id="cut"),
        pytest.param(3, b"", True, id="cut by a reset"),
        pytest.param(3, b"no chunk\r\n", False, id="garbled after its end marker"),
        # aiohttp itself pauses the socket when 16,384 chunks wait.
        pytest.param(17_500, b"", False, id="cut after a backlog"),
    ],
)
def test_a_reply_keeps_its_end_however_the_server_hangs_up_on_a_paused_socket(
    run, is_tls, burst, ending, resets, tls, paused, monkeypatch
):
    rest = chunk_of("y") * burst + chunk_of(" The end.", finish_reason="stop") + ending
    text = reply_after_a_pause(run, is_tls and tls, rest, monkeypatch, resets=resets)
    assert text == OPENING + "y" * burst + " The end."
    assert paused


async def test_a_compressed_body_gives_what_came_before_a_cut_that_preceded_its_first_read():
    cut = asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        chunk = chunk_of("Whole.", zlib.compressobj(wbits=31))
        writer.write(HEAD + b"Content-Encoding: gzip\r\n\r\n" + chunk)
        await cut.wait()
        writer.close()

    async with (
        await asyncio.start_server(serve, "127.0.0.1", 0) as server,
        openai.DefaultAioHttpClient(event_hooks={"response": [transport._note_source]}) as client,
    ):
        request = httpx2.Request("GET", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with aclosing(await client.send(request, stream=True)) as response:
            cut.set()
            await until(response.extensions["aiohttp"].content.exception)
            chunks = transport._body(response)
            assert b"Whole." in await anext(chunks)
            with pytest.raises(aiohttp.ClientPayloadError):
                await anext(chunks)


def test_nothing_is_paused_where_tls_may_run_inside_a_proxys_tls(tls, paused, monkeypatch):
    monkeypatch.setenv("https_proxy", "https://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    rest = chunk_of(" The end.", finish_reason="stop") + LAST_CHUNK
    assert reply_after_a_pause(uvloop.run, tls, rest, monkeypatch) == OPENING + " The end."
    assert not paused
