"""The prompts of `FakeLastword`."""

import json
import re
import time
from collections.abc import Callable
from hashlib import sha256

import httpx2

from lastword_client.values import Json

ROUTE = re.compile(r"/v1/(?:chats/(?P<chat>.+)/prompts|prompts(?:/(?P<id>[^/]+)(?:/decision)?)?)")


class FakePrompts:
    def __init__(self, choose: Callable[[str], str | None]) -> None:
        self._choose = choose
        self._prompts: dict[str, Json] = {}

    def handle(self, request: httpx2.Request, route: re.Match[str]) -> Json:
        """Raises KeyError for an unknown prompt, and ValueError where the server would refuse."""
        for prompt in self._prompts.values():
            if not prompt["decision"] and prompt["expires_at"] <= time.time():
                _store(prompt, "expired", {})
        if route["chat"]:
            return self._offer(route["chat"], request)
        if not route["id"]:
            query = request.url.params
            waiting = [prompt for prompt in self._prompts.values() if not prompt["decision"]]
            found = [each for each in waiting if query.get("chat") in (None, each["chat"])]
            return {"prompts": found[: int(query["limit"])]}
        prompt = self._prompts[route["id"]]
        if request.method == "GET":
            return prompt
        return {"counted": _decide(prompt, json.loads(request.content))}

    def _offer(self, chat: str, request: httpx2.Request) -> Json:
        key = f"{chat} {request.headers['Idempotency-Key']}"
        name, offer = f"{sha256(key.encode()).hexdigest()[:20]}-0", json.loads(request.content)
        if not (offer["text"].strip() and (offer["choices"] or offer["takes_text"])):
            raise ValueError("a prompt needs text and choices, unless it takes text")
        if name in self._prompts:
            return self._prompts[name]
        expires_at = time.time() + offer["expires_in"]
        asked: Json = offer | {"id": name, "chat": chat, "expires_at": expires_at, "decision": None}
        self._prompts[name] = dict(asked)
        if (answer := self._choose(offer["text"])) is not None:
            field = "choice" if answer in _choices(asked) else "text"
            _decide(self._prompts[name], {field: answer})
        return asked


def _choices(prompt: Json) -> list[str]:
    return [choice["id"] for choice in prompt["choices"]]


def _decide(prompt: Json, answer: Json) -> bool:
    is_written = prompt["takes_text"] and answer.get("text")
    if not (answer.get("cancel") or is_written or answer.get("choice") in _choices(prompt)):
        raise ValueError(f"this prompt takes one of: {', '.join(map(repr, _choices(prompt)))}")
    if is_first := prompt["decision"] is None:
        _store(prompt, "cancelled" if answer.get("cancel") else "answered", answer)
    return bool(is_first)


def _store(prompt: Json, outcome: str, answer: Json) -> None:
    said = {name: answer.get(name, "") for name in ("choice", "text")}
    by = {"id": "", "name": answer.get("by", "")}
    prompt["decision"] = {"outcome": outcome, "by": by, "at": time.time(), **said}
