"""A question, as an agent that is served over AG-UI gets it."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .streams.pieces import text_in
from .values import File, Json

_HEADER = re.compile(r"^<message\b[^<>\n]*/>$\n?", re.MULTILINE)
"""lastword tells a model in this line who speaks. A function has `sender` for that."""


@dataclass(frozen=True, slots=True)
class Sender:
    id: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    files: Sequence[File] = ()
    sender: Sender = field(default_factory=Sender)
    chat: str = ""
    thread: str = ""
    """It names the agent's own copy of the history, and changes whenever that may be wrong."""
    turn: str = ""
    """It is the same when the question is asked again after a crash, so it suits as a key."""
    history: Sequence[Json] = ()
    """The earlier questions and answers, each as {"role": ..., "content": text}."""
    state: Any = None
    """What the agent last kept with `turn.keep`."""
    decisions: Mapping[str, bool] = field(default_factory=dict)
    """Whether each approval that was asked for this question was given, by its id."""
    messages: Sequence[Json] = field(default=(), repr=False)
    """The whole conversation in AG-UI's own form, with tool calls and results."""
    conversation: str = ""
    """It is the same for a whole conversation, and changes on `/new`."""
    scheduled: bool = False
    """Whether a schedule asks. The answer may then be nothing, and the chat gets no message."""
    cancelled: frozenset[str] = frozenset()
    """The ids of the latest approvals that nobody decided. `decisions` has them as false."""
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """It is that of the chat's account."""
    language: str = ""
    """It is the account's or else the sender's, as a tag such as `pt-BR`, if either is known."""

    @classmethod
    def of(cls, run: Json) -> Self:
        """Reads a RunAgentInput. One that is malformed raises one of `MALFORMED`."""
        messages = run["messages"]
        content = messages[_questions(run)[-1]]["content"]
        ours = _from_lastword(run)
        resume = run.get("resume") or ()
        latest = {entry["interruptId"]: _is_yes(entry) for entry in resume}
        sender = ours.get("sender") or {}
        return cls(
            without_headers(text_in(content)),
            [_file(part) for part in content if _holds_bytes(part)]
            if isinstance(content, list)
            else (),
            Sender(sender.get("id") or "", sender.get("name") or ""),
            ours.get("chat", ""),
            run["threadId"],
            ours.get("turn") or run["runId"],
            [
                {"role": message["role"], "content": text}
                for message in messages[: _first_asked(run)]
                if message["role"] in ("user", "assistant")
                and (text := text_in(message.get("content")))
            ],
            run.get("state"),
            ours.get("resumed", {}).get("approved", {}) | latest,
            messages,
            ours.get("conversation") or run["threadId"],
            ours.get("scheduled") is True,
            frozenset(entry["interruptId"] for entry in resume if entry["status"] != "resolved"),
            ours.get("metadata") or {},
            ours.get("language") or "",
        )


MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def without_headers(text: str) -> str:
    """A question has one more header for each remark that has joined it."""
    return _HEADER.sub("", text)


def results_so_far(run: Json) -> list[tuple[str, Json]]:
    """The tool's name and the metadata of each result that an earlier try at this run gave."""
    names: dict[str, str] = {}
    results = []
    for message in run["messages"][_first_asked(run) :]:
        names |= _calls_in(message)
        if message["role"] == "tool":
            results.append((names.get(message["toolCallId"], ""), message.get("metadata") or {}))
    # After a decision the function goes on from there, so the tools before it are not repeated.
    if resumed := _from_lastword(run).get("resumed"):
        return results[resumed["results"] :]
    return [] if run.get("resume") else results


def calls_waiting(run: Json) -> dict[str, str]:
    """The tool's name by the id of each call of this question that has no result."""
    names: dict[str, str] = {}
    for message in run["messages"][_first_asked(run) :]:
        names |= _calls_in(message)
        if message["role"] == "tool":
            names.pop(message["toolCallId"], None)
    return names


def _calls_in(message: Json) -> dict[str, str]:
    return {call["id"]: call["function"]["name"] for call in message.get("toolCalls") or ()}


def _from_lastword(run: Json) -> Json:
    return (run.get("forwardedProps") or {}).get("lastword") or {}


def _questions(run: Json) -> list[int]:
    return [index for index, message in enumerate(run["messages"]) if message["role"] == "user"]


def _first_asked(run: Json) -> int:
    """The place of the question. After a break it comes a second time, behind what was kept."""
    return _questions(run)[-2 if _from_lastword(run).get("repeated") else -1]


def _holds_bytes(part: Json) -> bool:
    return bool(part.get("source", {}).get("type") == "data")


def _file(part: Json) -> File:
    name = (part.get("metadata") or {}).get("filename") or part["type"]
    return File(name, base64.b64decode(part["source"]["value"]), part["source"]["mimeType"])


def _is_yes(entry: Json) -> bool:
    payload = entry.get("payload")
    approved = payload.get("approved") if isinstance(payload, dict) else payload
    return entry["status"] == "resolved" and approved is True
