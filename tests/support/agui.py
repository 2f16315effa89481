"""A scripted outside agent, which speaks AG-UI 1.0 over a real socket.

Each run takes the next script, and the last one repeats. A script is a status code, or a list of
events, raw bytes and gates. It has to bring its own RUN_STARTED.
"""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.models import Gate

STARTED = {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
FINISHED = STARTED | {"type": "RUN_FINISHED"}
CUT = object()


def event(kind, **fields):
    return {"type": kind, **fields}


def says(*deltas, name="m", kind="TEXT", **more):
    role = "assistant" if kind == "TEXT" else "reasoning"
    return [
        event(f"{kind}_MESSAGE_START", messageId=name, **{"role": role} | more),
        *(event(f"{kind}_MESSAGE_CONTENT", messageId=name, delta=d, **more) for d in deltas),
        event(f"{kind}_MESSAGE_END", messageId=name, **more),
    ]


def calls(call, name="find", **arguments):
    return [
        event("TOOL_CALL_START", toolCallId=call, toolCallName=name),
        event("TOOL_CALL_ARGS", toolCallId=call, delta=json.dumps(arguments)),
        event("TOOL_CALL_END", toolCallId=call),
    ]


def result(call, content="found"):
    return event("TOOL_CALL_RESULT", messageId=f"of-{call}", toolCallId=call, content=content)


def run(*events, **ending):
    return [STARTED, *events, FINISHED | ending]


def interrupted(*events, at):
    return run(*events, outcome={"type": "interrupt", "interrupts": at})


class AgentServer:
    def __init__(self):
        self.runs, self.headers, self.hung_up = [], [], asyncio.Event()
        self._scripts = []

    def script(self, *scripts):
        self._scripts = list(scripts)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/agent", self._serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        self._site = web.TCPSite(self._runner, "127.0.0.1", 0)
        await self._site.start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/agent"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    @asynccontextmanager
    async def away(self):
        """Meanwhile its port refuses connections."""
        port = self._runner.addresses[0][1]
        await self._site.stop()
        yield
        self._site = web.TCPSite(self._runner, "127.0.0.1", port)
        await self._site.start()

    async def _serve(self, request):
        self.runs.append(await request.json())
        self.headers.append(request.headers)
        script = self._scripts.pop(0) if len(self._scripts) > 1 else self._scripts[0]
        if isinstance(script, int):
            return web.Response(status=script)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            for step in script:
                if step is CUT:
                    request.transport.close()
                elif isinstance(step, Gate):
                    await step.hold()
                elif isinstance(step, bytes):
                    await response.write(step)
                else:
                    await response.write(f"data: {json.dumps(step)}\n\n".encode())
                await asyncio.sleep(0)
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.set()
        return response
