"""A scripted model server that speaks Chat Completions, Responses and Anthropic Messages.

    async with ModelServer(Say("Let me see.", calls=[("add", {"a": 1})]), Say("It is 1.")) as model:
        settings = Settings(providers=[model.provider("anthropic")])
        ...
        assert model.requests[1].body["messages"]

Each request takes the next reply, and the last one repeats. A reply may be a string, or a function
from the Request to a reply. `model.script(...)` replaces the replies.
"""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aiohttp import web

from lastword_shared.model.model_text import own_words
from lastword_shared.settings.providers import ProviderSettings
from tests.support import model_wire

APIS = ("openai-chat", "openai-responses", "anthropic")
_PATHS = dict(zip(("chat/completions", "responses", "messages"), APIS, strict=True))


class Gate:
    """Holds a reply after `after` deltas of its text: `await gate.reached.wait()`, `gate.open()`.

    With `after=0` not even the headers are sent. A reply that is not streamed is held whole.
    """

    def __init__(self, after=0):
        self.after = after
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()

    def open(self):
        self.opened.set()

    async def hold(self):
        self.reached.set()
        await self.opened.wait()


@dataclass
class Say:
    text: str | Sequence[str] = ""
    """A string streams word by word, and a list delta by delta."""
    reasoning: str | Sequence[str] = ""
    calls: Sequence[tuple] = ()
    """(name, arguments): a dict, or a string to send as it is."""
    truncated: bool = False
    pace: float = 0
    """Seconds between events."""
    gate: Gate | None = None
    breaks: str | None = None
    """Once the text has been streamed: reset, eof, stall, error or garbage."""
    as_json: bool = False
    """Answer with one JSON body, whatever was asked."""
    status: int = 200
    error: str = "scripted error"
    headers: Mapping[str, str] = field(default_factory=dict)
    raw: Sequence[bytes | dict] | None = None
    """Sent in place of a well-formed response. A dict becomes one event."""


@dataclass
class Request:
    api: str
    body: dict
    headers: Mapping[str, str]
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def stream(self):
        return bool(self.body.get("stream"))

    @property
    def messages(self):
        """The conversation in the API's own format, without the system prompt."""
        items = self.body.get("messages") or self.body["input"]
        return [item for item in items if item.get("role") != "system"]

    @property
    def question(self):
        """The text of the user's latest message."""
        texts = (model_wire.text_of(item) for item in self.messages if item.get("role") == "user")
        return own_words([text for text in texts if text][-1])


class ModelServer:
    def __init__(self, *replies):
        self.requests = []
        self.script(*replies or ["ok"])

    def script(self, *replies):
        self._replies = list(replies)

    def provider(self, api="openai-chat", **settings):
        return ProviderSettings(**self.entry(api) | settings)

    def entry(self, api="openai-chat"):
        """This server as an element of LASTWORD_PROVIDERS."""
        return {"api": api, "base_url": f"{self.url}/v1", "model": "scripted"}

    async def __aenter__(self):
        app = web.Application(client_max_size=64_000_000)
        app.router.add_post("/v1/{path:chat/completions|responses|messages}", self._handle)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, http):
        request = Request(_PATHS[http.match_info["path"]], await http.json(), http.headers)
        self.requests.append(request)
        say = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        say = say(request) if callable(say) else say
        say = Say(say) if isinstance(say, str) else say
        try:
            return await self._answer(http, request, say)
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up.set()
            raise asyncio.CancelledError from None

    async def _answer(self, http, request, say):
        streams = say.raw is not None or (request.stream and not say.as_json and say.status == 200)
        if say.gate and not (streams and say.gate.after):
            await say.gate.hold()
        calls = [
            (f"call_{len(self.requests)}_{n}", name, a if isinstance(a, str) else json.dumps(a))
            for n, (name, a) in enumerate(say.calls)
        ]
        content = model_wire.Content(
            _deltas(say.text), _deltas(say.reasoning), calls, say.truncated
        )
        whole, events = model_wire.FORMATS[request.api]
        if streams:
            frames = events(content) if say.raw is None else ((frame, False) for frame in say.raw)
            return await _stream(http, say, frames, len(content.text))
        body = whole(content) if say.status == 200 else {"error": {"message": say.error}}
        headers = {"Content-Type": "application/json", **say.headers}
        return web.Response(body=json.dumps(body).encode(), status=say.status, headers=headers)


def _deltas(text):
    return re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else list(text)


async def _stream(http, say, frames, text_deltas):
    headers = {"Content-Type": "text/event-stream", **say.headers}
    response = web.StreamResponse(status=say.status, headers=headers)
    await response.prepare(http)
    sent = 0
    for frame, is_text in frames:
        if say.breaks and say.raw is None and sent == text_deltas:
            break
        await response.write(model_wire.encode(frame))
        sent += is_text
        if say.gate and is_text and sent == say.gate.after:
            await say.gate.hold()
        await asyncio.sleep(say.pace)
    while say.breaks == "stall":
        await response.write(b": keep-alive\n\n")
        await asyncio.sleep(0.02)
    if say.breaks == "reset":
        http.transport.close()
    elif say.breaks == "error":
        error = {"type": "overloaded_error", "message": say.error}
        await response.write(model_wire.encode({"type": "error", "error": error}))
    elif say.breaks == "garbage":
        await response.write(b'data: {"choices": [\n\n')
    return response
