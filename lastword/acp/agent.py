"""The client's side of ACP v1, for one process with one session.

Messages are read as plain JSON and not as the package's models. Those would drop a whole update
for one missing title, and small agents leave much out.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from acp import RequestError
from acp.connection import Connection

from lastword_shared.codec import Json, as_object, as_objects, as_string, dig
from lastword_shared.errors import LastwordError
from lastword_shared.tasks import detach
from .masking import ChunkMasker
from .modes import NO_MODES, Modes, OfferedModes
from .options import Options
from .process import Process

log = logging.getLogger(__name__)

PROTOCOL_VERSION = 1
STOP_SECONDS = 2.5
_REPLY_SECONDS = 10
_MODE_CHANGES = 20
"""An agent that leaves its mode so often in one prompt is ended."""
_MOST_OPEN = 100


class AgentFault(LastwordError):
    pass


@dataclass(eq=False, slots=True)
class Request:
    """The agent waits for permission to make a call."""

    call: Json
    options: list[Json]
    reply: asyncio.Future[Json] = field(default_factory=asyncio.Future)

    @property
    def is_open(self) -> bool:
        return not self.reply.done()

    @property
    def can_be_allowed(self) -> bool:
        return bool(self._choice("allow_once"))

    def allow(self) -> None:
        self._answer(self._choice("allow_once"))

    def reject(self) -> None:
        self._answer(self._choice("reject_once"))

    def cancel(self) -> None:
        self._answer(None)

    def _choice(self, kind: str) -> Json | None:
        """An option's id differs from agent to agent, and its kind does not."""
        ids = (option.get("optionId") for option in self.options if option.get("kind") == kind)
        return next(({"outcome": "selected", "optionId": each} for each in ids), None)

    def _answer(self, choice: Json | None) -> None:
        if self.is_open:
            self.reply.set_result({"outcome": choice or {"outcome": "cancelled"}})


@dataclass(frozen=True, slots=True)
class Ended:
    """The prompt is over."""

    reason: str
    """It is one of ACP's stop reasons, or `error`, or `died`."""
    error: RequestError | None = None


Event = Json | Request | Ended


class Agent:
    """One process of a coding agent. It is offered no files and no terminal, so uses its own."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._process: Process | None = None
        self._modes = Modes({}, None)
        self._mode_changes = 0
        self._events = asyncio.Queue[Event]()
        self._masker = ChunkMasker(options.secrets)
        self._requests: set[Request] = set()
        self._prompt: asyncio.Future[None] | None = None
        self.is_cancelling = self.can_be_steered = False
        self.capabilities: Json = {}
        self.session = ""

    @property
    def is_alive(self) -> bool:
        return self._process is not None and not self._process.has_ended

    @property
    def has_events(self) -> bool:
        return not self._events.empty()

    @property
    def offer(self) -> OfferedModes:
        return self._modes.offer

    @property
    def ways_to_load(self) -> list[str]:
        """The best comes first. A load replays the whole session, which a resume spares us."""
        can_resume = dig(self.capabilities, dict, "sessionCapabilities").get("resume") is not None
        ways = {"session/resume": can_resume, "session/load": self.capabilities.get("loadSession")}
        return [method for method, is_offered in ways.items() if is_offered]

    async def start(self, session: str, offer: OfferedModes) -> bool:
        """Returns whether it has loaded that session. If not, it has begun a new one."""
        self._process = await Process.start(self._options)
        self._connection = Connection(self._handle, self._process)
        await self._initialize()
        place = {"cwd": str(self._options.directory), "mcpServers": []}
        loaded = await self._load(place | {"sessionId": session}) if session else None
        opened = await self._call("session/new", place) if loaded is None else loaded
        self.session = as_string(opened.get("sessionId")) if loaded is None else session
        if not self.session:
            raise AgentFault("it gave its session no id")
        self._modes = Modes(opened, self._options.mode, NO_MODES if loaded is None else offer)
        if self._modes.is_wrong:
            await self._set_mode()
        elif self._modes.wanted:  # After a load, an agent may name a mode that it is not in.
            with suppress(RequestError):
                await self._set_mode()
        elif modes := ", ".join(self.offer.modes):
            log.warning("no mode is set: if one of %s asks first, name it with --mode", modes)
        return loaded is not None

    def prompt(self, blocks: list[Json]) -> None:
        """Starts a prompt. Its events follow, and the last of them is `Ended`."""
        self._events, self._mode_changes, self.is_cancelling = asyncio.Queue(), 0, False
        self._prompt = detach(self._run(blocks))

    async def next_event(self, seconds: float) -> Event | None:
        if self._process and not self.has_events:
            self._process.note_caught_up()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._events.get()
        return None

    async def steer(self, text: str) -> bool:
        """Adds to the running prompt, by an extension that Claude Code and Codex share."""
        asked = {
            "sessionId": self.session,
            "prompt": [{"type": "text", "text": text}],
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        }
        with suppress(RequestError, OSError):
            async with asyncio.timeout(_REPLY_SECONDS):
                return (await self._call("_session/steering", asked)).get("outcome") == "injected"
        return False

    async def cancel(self) -> None:
        """Asks it to end the prompt, and allows nothing more until it has."""
        self.is_cancelling = True
        with suppress(ConnectionError):
            await self._connection.send_notification("session/cancel", {"sessionId": self.session})
        for request in self._requests:
            request.cancel()

    async def stop(self) -> None:
        """Ends the prompt, or else the process."""
        if not (self._process and self._prompt) or self._prompt.done():
            return
        try:
            await self.cancel()
            self._process.note_caught_up()
            await asyncio.wait([self._prompt], timeout=STOP_SECONDS)
        finally:
            if not self._prompt.done():
                self._process.kill()

    async def close(self) -> str:
        """Returns how the process ended."""
        if not self._process:
            return "it did not start"
        await self.stop()
        await self._connection.close()
        return self._process.describe_exit()

    async def _initialize(self) -> None:
        about = {"name": "lastword", "version": version("lastword")}
        nothing = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": nothing}
        reply = await self._call("initialize", hello | {"clientInfo": about})
        if isinstance(spoken := reply.get("protocolVersion"), int) and spoken > PROTOCOL_VERSION:
            raise AgentFault(f"it speaks version {spoken} of ACP, and not {PROTOCOL_VERSION}")
        self.capabilities = dig(reply, dict, "agentCapabilities")
        self.can_be_steered = dig(reply, bool, "_meta", "steering", "supported")

    async def _load(self, session: Json) -> Json | None:
        for method in self.ways_to_load:
            try:
                return await self._call(method, session)
            except RequestError as error:
                log.warning("%s failed: %s", method, describe(error))
        return None

    async def _set_mode(self) -> None:
        method, wanted = self._modes.request()
        self._modes.current = self._modes.wanted
        await self._call(method, {"sessionId": self.session} | wanted)

    async def _restore_mode(self) -> None:
        self._mode_changes += 1
        with suppress(RequestError, OSError):
            if self._mode_changes <= _MODE_CHANGES:
                async with asyncio.timeout(_REPLY_SECONDS):
                    return await self._set_mode()
        if self._process and self.is_alive:
            log.error("the agent does not stay in the mode %s, so it is ended", self._modes.wanted)
            self._process.kill()

    async def _run(self, blocks: list[Json]) -> None:
        try:
            asked = {"sessionId": self.session, "prompt": blocks}
            ended = Ended(as_string((await self._call("session/prompt", asked)).get("stopReason")))
        except RequestError as error:
            ended = Ended("error", error)
        except ConnectionError:
            ended = Ended("died")
        for request in self._requests:
            request.cancel()
        self._queue(ended)

    async def _call(self, method: str, parameters: Json) -> Json:
        return as_object(await self._connection.send_request(method, parameters))

    async def _handle(self, method: str, parameters: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission" and not is_notification:
            return await self._ask(as_object(parameters))
        if method == "session/update":
            await self._take_update(as_object(parameters))
        elif not is_notification:
            raise RequestError.method_not_found(method)
        return None

    async def _take_update(self, notification: Json) -> None:
        """Outside a prompt, as when a load replays the session, only the mode matters."""
        is_ours = notification.get("sessionId", self.session) == self.session
        update = dig(notification, dict, "update") if is_ours else {}
        if self._is_prompting():
            self._queue(update)
        elif self._process:
            self._process.note_caught_up()
        self._modes.note(update)
        if self._modes.is_wrong:
            await self._restore_mode()

    async def _ask(self, asked: Json) -> Json:
        request = Request(dig(asked, dict, "toolCall"), as_objects(asked.get("options")))
        if self.is_cancelling or not self._is_prompting() or len(self._requests) >= _MOST_OPEN:
            request.cancel()
        else:
            self._queue(request)
        self._requests.add(request)
        try:
            return await request.reply
        finally:
            self._requests.discard(request)

    def _queue(self, event: Event) -> None:
        masker = self._masker
        for each in masker.mask(event) if isinstance(event, dict) else (*masker.flush(), event):
            self._events.put_nowait(each)

    def _is_prompting(self) -> bool:
        return self._prompt is not None and not self._prompt.done()


def describe(error: RequestError) -> str:
    details = dig(error.data, str, "details") or dig(error.data, str, "message")
    return f"{error} {details}".strip()[:500] + f" (code {error.code})"
