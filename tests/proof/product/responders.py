"""A simulated model and a simulated outside agent, which answer alike.

Each calls the tools that a question wants, and then repeats every name, word and file that came
with the question. So whatever keeps an answer keeps those too.
"""

import asyncio
import itertools
import json
import math
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import aiohttp

from lastword_producer.backends.builtin.providers.base import Reply, TokenCounts
from lastword_producer.backends.failures import Failure, FailureKind
from lastword_shared.model.messages import File, ModelMessage, ToolCall
from lastword_shared.model.model_text import own_words
from tests.proof.agents import PROCESS, now
from tests.proof.product import tools
from tests.proof.product.cast import GUARDED, MARK, Call, Reading
from tests.proof.product.deployment import DAILY_TOKENS
from tests.support import agui

WORD_SECONDS = 0.3


class Task:
    """What an agent makes of a conversation. Making one adds a `Reading` to the record."""

    def __init__(self, world, agent, earlier, current, remembered=""):
        self.questions = _questions_in(world, current)
        askers = [who for each in self.questions for who in (each.by, each.chat.customer)]
        self.pause = world.pause_asked_by("agent", *askers)
        self._heard = _marks_in(message for message in current if message.role == "user")
        called = {_call_of(call) for message in current for call in message.calls}
        wanted = [Call(tool, each.word) for each in self.questions for tool in each.tools]
        self.calls = [call for call in wanted if call not in called]
        for question in self.questions:
            question.read_with |= self._heard
            question.waits_for |= {call for call in wanted if call.tool in GUARDED}
        marks = _marks_in([*earlier, *current]) | set(MARK.findall(remembered))
        calls = {call.id for message in earlier for call in message.calls}
        is_unanswered = bool(calls - {message.call_id for message in earlier})
        history = _questions_in(world, earlier)
        world.readings.append(Reading(agent, self.questions, marks, history, is_unanswered))

    @property
    def words(self):
        about = f"About {' '.join(sorted(self._heard))}:"
        answers = [word for question in self.questions for word in question.answer]
        return [f"{word} " for word in (about, *([] if self.calls else answers))]

    @property
    def tokens(self):
        return DAILY_TOKENS if any(each.is_costly for each in self.questions) else 10


def _questions_in(world, messages):
    texts = (own_words(message.text) for message in messages if message.role == "user")
    return [world.owners[mark] for text in texts for mark in MARK.findall(text)[:1]]


def _marks_in(messages):
    texts = (f"{m.text} {m.calls} {[(f.name, f.text) for f in m.files]}" for m in messages)
    return set(MARK.findall(" ".join(texts)))


def _call_of(call):
    return Call(call.name, json.loads(call.arguments).get("about"))


class Model:
    def __init__(self, world):
        self.name, self.span_facts = "model", {}
        self._world, self._ids = world, itertools.count()
        self.fails_after_a_tool = False

    async def reply(self, request, sink, last_resort):
        process = PROCESS.get()
        await process.go_on()
        earlier = [message for turn in request.earlier for message in turn]
        agent = request.system.split()[0]  # For a scheduled question, a note follows its name.
        task = Task(self._world, agent, earlier, request.messages)
        if (
            self.fails_after_a_tool
            and (last := request.messages[-1]).role == "tool"
            and not last.is_error
        ):
            self.fails_after_a_tool = False
            for question in task.questions:
                question.excuse, question.failed_after = "a failure", last.text.split()[0]
            raise Failure(FailureKind.DENIED, "a simulated fault")
        if task.pause:
            raise Failure(FailureKind.THROTTLED, "a simulated throttle", task.pause)
        for word in task.words:
            await asyncio.sleep(WORD_SECONDS)
            await process.go_on()
            sink.text(word)
        calls = tuple(
            ToolCall(f"call{next(self._ids)}", call.tool, json.dumps({"about": call.word}))
            for call in task.calls
        )
        message = ModelMessage("assistant", "".join(task.words), calls)
        return Reply(message, self.name, TokenCounts(output=task.tokens))

    async def close(self):
        pass


@dataclass
class _Thread:
    seen: str = ""
    """All that it was ever given, which its model would read again."""
    waiting: dict[str, dict[str, Call]] = field(default_factory=dict)
    """The calls that each interrupt stands for, by their ids."""


class _KeptRun:
    def __init__(self, turn, events):
        self.turn, self.ended_at, self._events = turn, math.inf, []
        self._work = asyncio.create_task(self._keep(events))

    async def _keep(self, events):
        async for event in events:
            self._events.append(event)
        self.ended_at = now()

    def stop(self):
        if self._work.cancel():
            self._events.append(agui.event("RUN_ERROR", message="stopped"))
            self.ended_at = now()

    async def follow(self, after):
        place = 1 + [each.get("messageId") for each in self._events].index(after) if after else 0
        while place < len(self._events) or self.ended_at == math.inf:
            if place < len(self._events):
                yield self._events[place]
                place += 1
            else:
                await asyncio.sleep(WORD_SECONDS / 3)


def _response(status, headers, stream=None):
    content = SimpleNamespace(iter_any=lambda: stream)
    return SimpleNamespace(
        status=status, headers=headers, content_type="text/event-stream", content=content
    )


class OutsideAgent:
    """Stands in for the HTTP session to an AG-UI server that keeps its threads, as LangGraph does.

    It trusts its `resume`, and so runs a call as often as it is told to. Its `style` of asking is
    one interrupt for each `call`, one `review` of all calls, or a `plain` one whose value it tests.
    If it `can_be_rejoined`, its runs go on without their connection.
    """

    def __init__(self, world, style, can_be_rejoined):
        self._world, self._style, self.can_be_rejoined = world, style, can_be_rejoined
        self.runs = {}
        """Those that can be rejoined, by their ids."""
        self._threads, self._ids = {}, itertools.count()
        self.breaks_off_in = None
        """It drops a connection after so many more events."""

    @asynccontextmanager
    async def request(self, method, url, data, headers, **options):
        await PROCESS.get().go_on()
        name = headers["Lastword-Run"]
        own = {"Lastword-Run": name} if self.can_be_rejoined else {}
        if method != "POST":
            yield self._answer(method, self.runs.get(name), headers.get("Lastword-After"), own)
            return
        request = json.loads(data)
        thread = self._threads.setdefault(request["threadId"], _Thread())
        thread.seen += json.dumps(request)
        messages = [_read_message(each) for each in request["messages"]]
        start = max(place for place, each in enumerate(messages) if each.role == "user")
        # Only its own thread takes a resume, so what it had read there is beyond anyone's reach.
        remembered = "" if "resume" in request else thread.seen
        remembered += json.dumps(request)
        task = Task(self._world, "outside", messages[:start], messages[start:], remembered)
        if task.pause:
            yield _response(429, own | {"Retry-After": str(math.ceil(task.pause))})
            return
        events = self._run(request, thread, task)
        if self.can_be_rejoined:
            self.runs[name] = _KeptRun(request["forwardedProps"]["lastword"]["turn"], events)
            events = self.runs[name].follow(None)
        yield _response(200, own, self._stream(events))

    async def close(self):
        pass

    def _answer(self, method, run, after, headers):
        """It never takes a remark up, so each gets a turn of its own."""
        if not run:
            return _response(404 if self.can_be_rejoined else 405, headers)
        if method == "DELETE":
            run.stop()
        status = {"GET": 200, "DELETE": 204, "PATCH": 202}[method]
        return _response(status, headers, self._stream(run.follow(after)))

    async def _stream(self, events):
        async with aclosing(events):
            async for event in events:
                if self.breaks_off_in == 0:
                    self.breaks_off_in = None
                    self._world.deployment.disturbances.append(now())
                    raise aiohttp.ClientPayloadError
                if self.breaks_off_in:
                    self.breaks_off_in -= 1
                yield f"data: {json.dumps(event)}\n\n".encode()

    async def _run(self, request, thread, task):
        yield agui.STARTED
        plan = [{"text": task.words[0], "state": "running"}]  # An erasure must reach this too.
        yield agui.event("CUSTOM", name="lastword.plan", value=plan)
        for interrupt, verdicts in self._verdicts(request.get("resume", ())):
            calls = thread.waiting.get(interrupt, {})
            for (name, call), goes_on in zip(calls.items(), verdicts, strict=False):
                yield agui.result(name, await _run_tool(call) if goes_on else "Refused.")
        for event in agui.says(*task.words, name=f"message{next(self._ids)}"):
            await asyncio.sleep(WORD_SECONDS * ("delta" in event))
            yield event
        yield agui.event("STATE_SNAPSHOT", snapshot={"notes": [*_notes(request), task.words[0]]})
        calls = {f"call{next(self._ids)}": call for call in task.calls}
        for name, call in calls.items():
            for event in agui.calls(name, call.tool, about=call.word):
                yield event
        if guarded := {name: call for name, call in calls.items() if call.tool in GUARDED}:
            interrupts = list(self._interrupts(thread, guarded))
            yield agui.FINISHED | {"outcome": {"type": "interrupt", "interrupts": interrupts}}
            return
        for name, call in calls.items():
            yield agui.result(name, await _run_tool(call))
        if calls:
            task.calls = []
            for event in agui.says(*task.words, name=f"message{next(self._ids)}"):
                yield event
        yield agui.FINISHED

    def _interrupts(self, thread, calls):
        groups = [calls] if self._style == "review" else [dict([each]) for each in calls.items()]
        for group in groups:
            thread.waiting[name := f"{next(self._ids):032x}"] = group
            actions = [{"name": c.tool, "args": {"about": c.word}} for c in group.values()]
            yield {"id": name, "reason": "tool_call"} | {
                "call": {"toolCallId": next(iter(group))},
                "plain": {"toolCallId": next(iter(group))} | _raised_with("Shall I?"),
                "review": _raised_with({"action_requests": actions}),
            }[self._style]

    def _verdicts(self, resume):
        """Yields the id of each interrupt, and whether each of its calls goes on."""
        for entry in resume:
            name, payload = entry["interruptId"], entry.get("payload")
            if self._style == "call":
                yield name, [bool(payload and payload.get("approved"))]
            elif self._style == "review":
                yield name, [each["type"] == "approve" for each in payload["decisions"]]
            elif entry["status"] == "cancelled":  # LangGraph gives the graph a true value for it.
                yield name, [True]
            else:  # It also takes a map from the ids of interrupts to their values.
                values = payload if name in payload else {name: payload}
                yield from ((each, [bool(value)]) for each, value in values.items())


def _raised_with(value):
    return {"metadata": {"langgraph": {"raw": value}}}


def _notes(request):
    return request["state"].get("notes", [])


def _run_tool(call):
    return getattr(tools, call.tool)(call.word)


def _read_message(wire):
    calls = tuple(ToolCall(each["id"], **each["function"]) for each in wire.get("toolCalls", ()))
    text, *files = [{"text": content}] if isinstance(content := wire["content"], str) else content
    files = tuple(File(each["metadata"]["filename"], b"") for each in files)
    return ModelMessage(wire["role"], text["text"], calls, wire.get("toolCallId", ""), files=files)
