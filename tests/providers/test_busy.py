import asyncio
import json
import ssl
import zlib

import httpx2
import openai
import pytest
import trustme
import uvloop

from lastword_producer.backends.builtin.providers import transport
from lastword_producer.backends.builtin.providers.base import ModelRequest
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.builtin.providers.inflow import Resting, note_source, reading
from lastword_shared.model.messages import ModelMessage
from lastword_shared.settings.providers import ProviderSettings
from tests.support.models import APIS, ModelServer, Say


class Silent:
    text = reasoning = reset = lambda *_: None


@pytest.mark.parametrize("api", APIS)
async def test_streams_that_are_read_on_the_beat_come_whole_on_connections_fit_to_reuse(
    api, monkeypatch
):
    rested, wake = [], Resting._wake
    monkeypatch.setattr(Resting, "_wake", lambda self: (rested.extend(self._sockets), wake(self)))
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
    assert rested, "the way to the SDK's socket has changed"


async def test_a_body_of_many_chunks_that_nobody_reads_holds_its_sender_back_and_stays_whole():
    pieces = [b"%099d\n" % number for number in range(200_000)]
    begin = asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        await begin.wait()
        writer.write(b"".join(b"64\r\n%b\r\n" % piece for piece in pieces) + b"0\r\n\r\n")
        writer.close()

    hooks = {"response": [note_source]}
    async with (
        await asyncio.start_server(serve, "127.0.0.1", 0) as server,
        openai.DefaultAioHttpClient(event_hooks=hooks) as client,
    ):
        request = httpx2.Request("GET", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with reading(await client.send(request, stream=True)) as chunks:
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
    is_cut, is_gzip, burst, tmp_path, monkeypatch
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    requests, resting = [], asyncio.Event()
    monkeypatch.setattr(transport, "on_the_beat", lambda *_: resting.set() or 0.2)

    gzip = zlib.compressobj(wbits=31)

    def chunk(text, **more):
        frame = f"data: {json.dumps({'choices': [{'delta': {'content': text}, **more}]})}\n\n"
        data = frame.encode()
        if is_gzip:
            data = gzip.compress(data) + gzip.flush(zlib.Z_SYNC_FLUSH)
        return b"%x\r\n%b\r\n" % (len(data), data)

    async def serve(reader, writer):
        requests.append(await reader.readuntil(b"Hi"))
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
        writer.write(head + b"Content-Encoding: gzip\r\n" * is_gzip + b"\r\n" + chunk("x" * 120))
        await resting.wait()
        for _ in range(burst // 1000):
            writer.write(b"".join(chunk("y") for _ in range(1000)))
            await writer.drain()
        writer.write(chunk(" The end.", finish_reason="stop") + (b"" if is_cut else b"0\r\n\r\n"))
        await asyncio.sleep(0.01)
        writer.transport.abort()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            chain = Chain([ProviderSettings(base_url=url, model="any")], stall_seconds=20)
            try:
                return await chain.reply(ModelRequest("", [ModelMessage("user", "Hi")]), Silent())
            finally:
                await chain.close()

    assert uvloop.run(ask()).message.text == "x" * 120 + "y" * burst + " The end."
    assert len(requests) == 1
