"""Telegram and a model, for the containers of one machine. It runs there, in lastword's image.

    POST /chats/ID    a person says the body in that chat
    GET  /chats/ID    the bot's messages there
    GET  /requests    the messages of each request to the model
    POST /release     the model goes on with the answers that it holds

The model holds the story in the middle, calls a tool when asked to add, and else repeats the
question.
"""

import asyncio
from contextlib import closing, suppress
from urllib.parse import urlsplit

from aiohttp import web

from tests.support.models import Gate, ModelServer, Say
from tests.support.telegram import Telegram

BRIDGE = "172.17.0.1"
TELEGRAM_PORT, MODEL_PORT, CONTROL_PORT = 8081, 11434, 8082
ASK_FOR_THE_STORY, ASK_TO_ADD = "Tell the story.", "Add 19 and 23."
STORY = " ".join(f"word{number}" for number in range(600))
"""It is too long for one message."""
WORDS_BEFORE_THE_HOLD = 100


class StandIns:
    def __init__(self):
        self.telegram = Telegram()
        self.model = ModelServer(self.reply)
        self.gate = Gate(WORDS_BEFORE_THE_HOLD)

    def reply(self, request):
        if (last := request.messages[-1])["role"] == "tool":
            return f"The tool says {last['content']}."
        if request.question == ASK_TO_ADD:
            return Say(calls=[("add", {"a": 19, "b": 23})])
        if request.question == ASK_FOR_THE_STORY:
            return Say(STORY, gate=self.gate)
        return f"You said: {request.question}"

    async def say(self, request):
        self.gate = Gate(WORDS_BEFORE_THE_HOLD)
        self.telegram.say(await request.text(), int(request.match_info["chat"]))
        return web.json_response(None)

    async def shown(self, request):
        return web.json_response(self.telegram.shown(int(request.match_info["chat"])))

    async def requests(self, _):
        return web.json_response([request.messages for request in self.model.requests])

    async def release(self, _):
        self.gate.open()
        return web.json_response(None)

    async def serve(self):
        app = web.Application()
        app.router.add_post("/chats/{chat}", self.say)
        app.router.add_get("/chats/{chat}", self.shown)
        app.router.add_get("/requests", self.requests)
        app.router.add_post("/release", self.release)
        runner = web.AppRunner(app)
        await runner.setup()
        async with self.telegram, self.model:
            await web.TCPSite(runner, "127.0.0.1", CONTROL_PORT).start()
            await asyncio.gather(
                offer(self.telegram.url, TELEGRAM_PORT), offer(self.model.url, MODEL_PORT)
            )


async def offer(url, port):
    """Relays a port on Docker's bridge, where the guide says to listen, to a loopback server."""

    async def copy(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        await asyncio.gather(copy(reader, requests), copy(replies, writer))

    await (await asyncio.start_server(relay, BRIDGE, port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(StandIns().serve())
