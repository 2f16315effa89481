"""Serves a function as an agent: an ASGI app that speaks AG-UI 1.0. See docs/long-jobs.md for
the calls that rejoin, stop and steer a run."""

import asyncio
import hmac
import ipaddress
import json
import math
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import unquote

from .agent_turn import custom
from .event_log import Follower, frame
from .question import MALFORMED, Question, without_headers
from .runs import Answer, Run, Runs

REQUEST_BYTES = 160_000_000
"""It leaves room for ten files of 10 MB in base64."""
REMARK_BYTES = 1_000_000
KEEP_ALIVE_SECONDS = 5
_KEEP_ALIVE = frame(custom("working", True))
_FULL = "This agent has as many runs as it takes at once."
_JSON = b"application/json"
_RUN_HEADER = b"lastword-run"
_ID_CHARACTERS = 128
_RUN_ID = re.compile(rf"[A-Za-z0-9_.-]{{1,{_ID_CHARACTERS}}}")

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]


class _Refusal(Exception):
    """Its arguments are a status and a sentence."""


def agent_app(
    answer: Answer,
    *,
    token: str | None = None,
    rejoin: bool = False,
    rejoin_seconds: float = 1800,
    start_again: bool = True,
    has_room: Callable[[Question], bool] | None = None,
) -> "AgentApp":
    """`answer` writes to the turn, yields text, or returns a text or a stream. `/stop` cancels it.

    With a `token`, a request must bring it as `Authorization: Bearer`. Without one, only programs
    on this machine are served, since a caller can pose as any sender and approve anything.

    With `rejoin`, a run outlives its connection by `rejoin_seconds`, and can be steered. It lives
    in this process, so every call must come here. If it is lost all the same, lastword starts it
    again, or ends the turn with a notice if `start_again` is false.

    `has_room` is asked before a new run starts. If it says no, lastword waits and asks again.
    """
    if not 0 < rejoin_seconds < math.inf:
        raise ValueError(f"rejoin_seconds must be a number above 0, not {rejoin_seconds!r}")
    if not (rejoin or start_again):
        raise ValueError("start_again=False needs rejoin=True")
    runs = Runs(rejoin_seconds) if rejoin else None
    return AgentApp(answer, token, runs, start_again, has_room or (lambda question: True))


class AgentApp:
    def __init__(
        self,
        answer: Answer,
        token: str | None,
        runs: Runs | None,
        start_again: bool,
        has_room: Callable[[Question], bool],
    ) -> None:
        self._answer, self._token, self._runs = answer, token, runs
        self._lost = 404 if start_again else 410
        self._has_room = has_room

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        if scope["type"] != "http":
            return None
        call = _Call(scope, receive, send, can_rejoin=self._runs is not None)
        try:
            self._admit(call)
            if self._runs is None or call.run_id is None:
                await self._run_once(call)
            else:
                await self._serve(call, self._runs, call.run_id)
        except _Refusal as refusal:
            await call.reply(*refusal.args)

    async def aclose(self) -> None:
        """Cancels the runs that can be rejoined. A server does this when it shuts down, but an app
        that this one is mounted in must call it."""
        if self._runs:
            await self._runs.close()

    async def _live(self, receive: _Receive, send: _Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.aclose()
        await send({"type": "lifespan.shutdown.complete"})

    def _admit(self, call: "_Call") -> None:
        headers = call.headers
        given, wanted = headers.get(b"authorization", b""), f"Bearer {self._token}".encode()
        if self._token is not None and not hmac.compare_digest(given, wanted):
            raise _Refusal(401, "Send this agent's token as Authorization: Bearer TOKEN.")
        if self._token is None and not _is_local(call.scope):
            raise _Refusal(401, "To serve other machines, give agent_app a token.")
        methods = ("POST",) if call.run_id is None else ("POST", "GET", "DELETE", "PATCH")
        if call.scope["method"] not in methods:
            raise _Refusal(405, "This is an AG-UI agent. POST a RunAgentInput.")
        # Any web page may post a form to a private port, but no JSON.
        if b"origin" in headers and not headers.get(b"content-type", b"").startswith(_JSON):
            raise _Refusal(415, "Send the RunAgentInput as application/json.")

    async def _run_once(self, call: "_Call") -> None:
        """Serves an ordinary run, which a hang-up cancels."""
        run = await call.read_run()
        if not self._has_room(run.question):
            raise _Refusal(429, _FULL)
        run.start(self._answer)
        try:
            await call.stream(run, 0)
        finally:
            run.cancel(None)
            await run.wait_for_function()

    async def _serve(self, call: "_Call", runs: Runs, run_id: str) -> None:
        if not _RUN_ID.fullmatch(run_id):
            raise _Refusal(400, f"Lastword-Run must match {_RUN_ID.pattern}.")
        match call.scope["method"]:
            case "POST":
                await self._start(call, runs, run_id)
                await self._follow(call, runs, run_id, "")
            case "GET":
                after = unquote(call.headers.get(b"lastword-after", b""))
                await self._follow(call, runs, run_id, after)
            case "DELETE":
                await runs.stop(run_id)
                await call.reply(204)
            case "PATCH":
                remark = await call.read_remark()
                _steer(self._known(runs, run_id), *remark)
                await call.reply(202)

    async def _start(self, call: "_Call", runs: Runs, run_id: str) -> None:
        run = await call.read_run()
        if run.id != run_id:
            raise _Refusal(400, "Lastword-Run must equal the body's runId.")
        if runs.get(run_id) is None:
            if runs.is_full or not self._has_room(run.question):
                raise _Refusal(429, _FULL)
            runs.start(run, self._answer)

    async def _follow(self, call: "_Call", runs: Runs, run_id: str, after: str) -> None:
        run = self._known(runs, run_id)
        if (place := run.events.place_after(after)) is None:
            await run.give_up()  # Or it would work beside the run that takes its place.
            raise _Refusal(self._lost, "Those events of this run are no longer kept.")
        with runs.followed(run):
            await call.stream(run, place)

    def _known(self, runs: Runs, run_id: str) -> Run:
        if (run := runs.get(run_id)) is None:
            raise _Refusal(self._lost, "This run is not known here.")
        return run


def _steer(run: Run, remark_id: str, text: str) -> None:
    if (remarks := run.remarks) is None:
        raise _Refusal(409, "This run has ended.")
    if not remarks.add(remark_id, text):
        raise _Refusal(429, "This run has as many remarks as it takes.")


class _Call:
    """One request and its response."""

    def __init__(self, scope: _Message, receive: _Receive, send: _Send, can_rejoin: bool) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        named = self.headers.get(_RUN_HEADER) if can_rejoin else None
        self.run_id = None if named is None else named.decode("latin-1")

    async def read_run(self) -> Run:
        try:
            return Run(json.loads(await self._body(REQUEST_BYTES)))
        except MALFORMED:
            raise _Refusal(400, "The body must be a RunAgentInput with a user's message.") from None

    async def read_remark(self) -> tuple[str, str]:
        """Returns its id and its text."""
        try:
            message = json.loads(await self._body(REMARK_BYTES))
        except MALFORMED:
            message = None
        match message:
            case {"id": str(name), "role": "user", "content": str(text)}:
                if 0 < len(name) <= _ID_CHARACTERS:
                    return name, without_headers(text)
        wanted = f"a user's message with text, and an id of up to {_ID_CHARACTERS} characters"
        raise _Refusal(400, f"The body must be {wanted}.")

    async def reply(self, status: int, sentence: str = "") -> None:
        await self._begin(status, b"text/plain")
        await self._write(f"{sentence}\n".encode() if sentence else b"", is_last=True)

    async def stream(self, run: Run, place: int) -> None:
        """Sends the run's events from this place on, until they end or the caller hangs up."""
        with run.events.follow(place) as follower:
            copying = asyncio.create_task(self._copy(follower))
            hang_up = asyncio.create_task(self._wait_for_hang_up())
            try:
                await asyncio.wait([copying, hang_up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                copying.cancel()
                hang_up.cancel()
                await asyncio.gather(copying, hang_up, return_exceptions=True)

    async def _copy(self, follower: Follower) -> None:
        await self._begin(200, b"text/event-stream")
        if self.scope["method"] == "GET":  # A proxy may hold the headers back until there is more.
            await self._write(_KEEP_ALIVE)
        while (frames := await follower.read(KEEP_ALIVE_SECONDS)) is not None:
            await self._write(frames or _KEEP_ALIVE)
            await asyncio.sleep(0)
        await self._write(b"", is_last=True)

    async def _wait_for_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _body(self, most_bytes: int) -> bytes:
        body = bytearray()
        while True:
            message = await self._receive()
            body += message.get("body", b"")
            if len(body) > most_bytes:
                raise _Refusal(413, f"A request may have {most_bytes:,} bytes.")
            if not message.get("more_body"):
                return bytes(body)

    async def _begin(self, status: int, content_type: bytes) -> None:
        headers = [(b"content-type", content_type), (b"cache-control", b"no-store")]
        if status == 429:
            headers.append((b"retry-after", b"3"))
        if self.run_id and _RUN_ID.fullmatch(self.run_id):
            headers.append((_RUN_HEADER, self.run_id.encode()))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, body: bytes, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})


def _is_local(scope: _Message) -> bool:
    """Whether the caller is on this machine, and is no proxy that says it speaks for another."""
    if any(name in (b"forwarded", b"x-forwarded-for") for name, _ in scope["headers"]):
        return False
    try:
        address = ipaddress.ip_address((scope.get("client") or [""])[0])
    except ValueError:  # It came over a Unix socket, or from a test's client.
        return True
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
