"""Stands in for a lastword server in an app's own tests. It needs no Redis and no socket.

    lastword = FakeLastword()
    notify_customer(lastword.client(), order)
    assert lastword.shown("telegram:1001") == ["Your order has shipped."]

The real client runs against it, so the app's streams are read as they are in production.
"""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

import httpx2

from lastword_client import fake_prompts
from lastword_client.blocking import Client
from lastword_client.client import AsyncClient
from lastword_client.values import File, Json, Status

_ROUTE = re.compile(r"/v1/(?:chats/(?P<chat>.+)/|turns/(?P<turn>\w+)/?)(?P<action>\w*)")
_CHAT = re.compile(r"[a-z][a-z0-9_-]{0,31}(:[A-Za-z0-9_.@+=/#-]{1,128}){1,2}")


@dataclass
class FakeTurn:
    id: str
    chat: str
    key: str
    question: str | None = None
    at: datetime | None = None
    """It is set for as long as the turn is scheduled."""
    remember: bool = True
    resume: bool = False
    status: Status | None = None
    """It is None while the turn is written, and while it waits to be resumed."""
    segments: list[str] = field(default_factory=lambda: [""])
    reasoning: str = ""
    tools: list[tuple[str, str]] = field(default_factory=list)
    """Each status that was shown, as the tool's name and its state."""
    files: list[File] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(segment for segment in self.segments if segment.strip())

    def take(self, line: Json) -> None:
        match line["type"]:
            case "delta":
                self.segments[-1] += line["text"]
            case "reasoning":
                self.reasoning += line["text"]
            case "reset":
                self.segments[-1] = ""
            case "segment":
                self.segments.append("")
            case "tool":
                self.tools.append((line["name"], line["state"]))
                if line["state"] == "running":
                    self.segments.append("")
            case "media":
                self.files.append(File(line["name"], base64.b64decode(line["data"]), line["mime"]))
            case "final":
                self.status = line["final"].get("status", "done")


class FakeLastword(httpx2.AsyncBaseTransport):
    def __init__(
        self,
        answer: Callable[[str], str] = lambda question: question,
        choose: Callable[[str], str | None] = lambda text: None,
    ) -> None:
        """`answer` stands in for the agent that `ask` reaches, and `choose` for the person whom
        `offer` reaches. It returns a choice's id, words, or None to leave the prompt open."""
        self._prompts = fake_prompts.FakePrompts(choose)
        self._answer = answer
        self._turns: dict[str, FakeTurn] = {}
        self.blocked: set[str] = set()
        """Each turn for one of these chats becomes a dead letter."""
        self.is_down = False

    def client(self) -> Client:
        return Client(token="fake", retry_seconds=0, transport=self)

    def async_client(self) -> AsyncClient:
        return AsyncClient(token="fake", retry_seconds=0, transport=self)

    @property
    def turns(self) -> list[FakeTurn]:
        return list(self._turns.values())

    def shown(self, chat: str) -> list[str]:
        """The text of each turn that the chat has got."""
        got = [] if chat in self.blocked else self.turns
        return [turn.text for turn in got if turn.chat == chat and turn.text and not turn.at]

    def pass_time(self, until: datetime) -> None:
        """Delivers the scheduled turns whose time has come by then. Nothing else does."""
        for turn in self._scheduled:
            if turn.at and turn.at <= until:
                turn.at, self._turns[turn.id] = None, self._turns.pop(turn.id)

    @property
    def _scheduled(self) -> list[FakeTurn]:
        waiting = [(turn.at, place, turn) for place, turn in enumerate(self.turns) if turn.at]
        return [turn for _, _, turn in sorted(waiting)]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self.is_down:
            raise httpx2.ConnectError("the fake server is down")
        if route := fake_prompts.ROUTE.fullmatch(request.url.path):
            return self._prompt(request, route)
        if request.url.path.startswith("/v1/scheduled"):
            return _ok(self._list(request) if request.method == "GET" else self._cancel(request))
        route = _ROUTE.fullmatch(request.url.path)
        if route and (turn := self._turns.get(route["turn"])):
            return _ok(self._stop(turn) if route["action"] == "stop" else self._state(turn))
        if not (route and (chat := route["chat"])):
            return _error(404, "not_found", "there is no such turn")
        if not _CHAT.fullmatch(chat):
            return _error(400, "invalid", f"{chat!r} is not a chat name: write account:chat")
        if route["action"] == "events":
            return self._events(chat, int(request.headers.get("Last-Event-ID", "0").split("-")[0]))
        key, asks = request.headers["Idempotency-Key"], route["action"] == "messages"
        fresh = FakeTurn(sha256(f"{asks} {chat} {key}".encode()).hexdigest()[:20], chat, key)
        known = self._turns.get(fresh.id)
        if route["action"] == "turn":
            return _ok(self._state(known)) if known else _error(404, "not_found", "none", fresh.id)
        return await self._post(request, fresh, known, asks)

    async def _post(
        self, request: httpx2.Request, turn: FakeTurn, known: FakeTurn | None, asks: bool
    ) -> httpx2.Response:
        given = json.loads(request.content) if asks else dict(request.url.params)
        turn.resume, turn.remember = given.get("resume") == "true", given.get("remember") != "false"
        try:
            turn.at = _time(given.get("at"))
        except ValueError as error:
            return _error(400, "invalid", str(error))
        if known and (known.status or not (known.resume and turn.resume)):
            return _ok({"turn": known.id, "repeated": True})
        if not turn.at:
            self._turns[turn.id] = turn
        if asks:
            turn.question = given["text"]
            turn.segments, turn.status = [self._answer(given["text"])], "done"
        else:
            await _receive(turn, request)
        self._turns[turn.id] = turn  # A scheduled turn is stored only once it is whole.
        return _ok({"turn": turn.id, "repeated": False, "status": turn.status})

    def _prompt(self, request: httpx2.Request, route: re.Match[str]) -> httpx2.Response:
        if (chat := route["chat"]) and not _CHAT.fullmatch(chat):
            return _error(400, "invalid", f"{chat!r} is not a chat name: write account:chat")
        try:
            return _ok(self._prompts.handle(request, route))
        except KeyError:
            return _error(404, "not_found", "there is no such prompt")
        except ValueError as problem:
            return _error(400, "invalid", str(problem))

    def _list(self, request: httpx2.Request) -> Json:
        query = request.url.params
        rows = [
            {
                "turn": turn.id,
                "chat": turn.chat,
                "at": str(turn.at),
                "kind": "message" if turn.question is None else "question",
                "preview": (turn.question or turn.text)[:100],
            }
            for turn in self._scheduled
            if query.get("chat") in (None, turn.chat)
        ]
        return {"scheduled": rows[: int(query["limit"])], "total": len(rows)}

    def _cancel(self, request: httpx2.Request) -> Json:
        turn = self._turns.get(request.url.path.rpartition("/")[2])
        return {"cancelled": bool(turn and turn.at and self._turns.pop(turn.id))}

    def _state(self, turn: FakeTurn) -> Json:
        if turn.at:
            return {"turn": turn.id, "state": "scheduled", "status": None}
        dead = turn.chat in self.blocked
        return {
            "turn": turn.id,
            "state": ("dead" if dead else "delivered") if turn.status else "running",
            "status": turn.status,
            "text": turn.text if turn.status else None,
            "reason": "the bot is blocked" if dead else None,
        }

    def _stop(self, turn: FakeTurn) -> Json:
        if turn.at:
            return {"turn": self._turns.pop(turn.id).id, "stopped": True}
        was_open, turn.status = turn.status is None, turn.status or "stopped"
        return {"turn": turn.id, "stopped": was_open}

    def _events(self, chat: str, after: int) -> httpx2.Response:
        """A turn's events come all at once, when it and the turns before it have ended."""
        events: list[Json] = []
        for turn in (turn for turn in self.turns if turn.chat == chat and not turn.at):
            if not turn.status:
                break
            final = {"status": turn.status, "segments": [{"text": turn.text}]}
            events += [
                {"turn": turn.id, "type": "start"},
                {"turn": turn.id, "type": "delta", "text": turn.text},
                {"turn": turn.id, "type": "final", "final": final},
            ]
        frames = [f"id: {n}-0\ndata: {json.dumps(event)}\n\n" for n, event in enumerate(events, 1)]
        headers = {"Content-Type": "text/event-stream"}
        return httpx2.Response(200, headers=headers, text="".join(frames[after:]))


async def _receive(turn: FakeTurn, request: httpx2.Request) -> None:
    assert isinstance(request.stream, httpx2.AsyncByteStream)
    try:
        async for chunk in request.stream:
            for line in filter(None, chunk.splitlines()):
                if not turn.status:
                    turn.take(json.loads(line))
    finally:
        if not turn.resume:
            turn.status = turn.status or "failed"


def _time(text: str | None) -> datetime | None:
    at = None if text is None else datetime.fromisoformat(text)
    if at and at.utcoffset() is None:
        raise ValueError(f"the time {text} has no zone")
    return at


def _ok(body: Json) -> httpx2.Response:
    return httpx2.Response(200, json=body)


def _error(status: int, code: str, message: str, turn: str | None = None) -> httpx2.Response:
    return httpx2.Response(status, json={"error": {"code": code, "message": message}, "turn": turn})
