"""An MCP server over Streamable HTTP that has sessions, and says whatever a test gives it."""

import secrets
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


def text(words):
    return {"type": "text", "text": words}


def error(status, code, message):
    """Makes a response that refuses a request."""

    def respond(request_id):
        body = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
        return web.json_response(body, status=status)

    return respond


class ScriptedServer:
    def __init__(self):
        self.tools = [{"name": "order", "inputSchema": {"type": "object"}}]
        self.result = {"content": [text("placed")]}
        """It may also be a function from a request's id to a response."""
        self.instructions = None
        self.sessions = set()
        self.unknown_session = error(404, -32001, "Session not found")
        self.calls = []
        """The arguments of each call that ran."""

    async def handle(self, request):
        message = await request.json()
        if message["method"] == "initialize":
            self.sessions.add(session := secrets.token_hex())
            about = {"name": "scripted", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": about}
            result["instructions"] = self.instructions
        elif not (session := request.headers.get("Mcp-Session-Id")):
            return error(400, -32600, "Missing session ID")(message.get("id"))
        elif session not in self.sessions:
            return self.unknown_session(message.get("id"))
        elif "id" not in message:
            return web.Response(status=202)
        elif message["method"] == "tools/list":
            result = {"tools": self.tools}
        else:
            self.calls.append(message["params"]["arguments"])
            if callable(result := self.result):
                return result(message["id"])
        body = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(body, headers={"Mcp-Session-Id": session})


@asynccontextmanager
async def scripted_server():
    scripted, app = ScriptedServer(), web.Application()
    app.router.add_post("/mcp", scripted.handle)
    async with TestServer(app) as server:
        scripted.entry = {"url": str(server.make_url("/mcp"))}
        yield scripted
