"""The part of the client that offers choices and decides prompts."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from lastword_client.server import Server, chat_path, key_header
from lastword_client.values import Json

Choices = Sequence[str] | Mapping[str, str]
"""Labels, or a mapping from ids to labels."""

DAY_SECONDS = 86_400
_WAIT_SECONDS = 25


@dataclass(frozen=True, slots=True)
class Decision:
    outcome: Literal["answered", "expired", "cancelled"]
    choice: str
    """It is the id of the choice, if one was made."""
    text: str
    """It is the answer, if that was given in words."""
    by_id: str
    by_name: str
    at: float


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    chat: str
    text: str
    detail: str
    choices: Mapping[str, str]
    """The labels, by their ids."""
    expires_at: float
    decision: Decision | None


class AsyncPrompting:
    _server: Server

    async def offer(
        self,
        chat: str,
        text: str,
        choices: Choices = (),
        *,
        detail: str = "",
        takes_text: bool = False,
        approvers: Sequence[str] = (),
        expires_in: float = DAY_SECONDS,
        key: str | None = None,
    ) -> Prompt:
        """Asks a chat to choose. The same key again asks nothing, and returns the same prompt."""
        if isinstance(choices, str) or isinstance(approvers, str):
            raise TypeError("choices and approvers are lists, not strings")
        labels = choices.items() if isinstance(choices, Mapping) else [(c, c) for c in choices]
        offer = {
            "text": text,
            "choices": [{"id": choice, "label": label} for choice, label in labels],
            "detail": detail,
            "takes_text": takes_text,
            "approvers": list(approvers),
            "expires_in": expires_in,
        }
        path, headers = chat_path(chat, "prompts"), _key(key)
        return _prompt(await self._server.call("POST", path, json=offer, headers=headers))

    async def decision(self, prompt: str, timeout: float | None = None) -> Decision:
        """Waits for the decision of the prompt with this id. After a `TimeoutError` it is open."""
        try:
            async with asyncio.timeout(timeout):
                while True:
                    query = {"wait": _WAIT_SECONDS}
                    reply = await self._server.call("GET", _path(prompt), params=query)
                    if decision := _prompt(reply).decision:
                        return decision
                    await asyncio.sleep(0.05)  # A server that is shutting down does not wait.
        except TimeoutError:
            raise TimeoutError(f"prompt {prompt} has no decision after {timeout:g} s") from None

    async def prompts(self, chat: str | None = None, *, limit: int = 100) -> list[Prompt]:
        """The prompts that wait, in one chat or in all."""
        query = {"limit": str(limit)} | ({} if chat is None else {"chat": chat})
        reply = await self._server.call("GET", "/prompts", params=query)
        return [_prompt(fields) for fields in reply["prompts"]]

    async def decide(
        self, prompt: str, choice: str = "", *, text: str = "", cancel: bool = False, by: str = ""
    ) -> bool:
        """Decides a prompt as the operator. False if it had been decided already."""
        answer = {"choice": choice, "text": text, "cancel": cancel, "by": by}
        path = f"{_path(prompt)}/decision"
        reply = await self._server.call("POST", path, json=answer, headers=_key(None))
        return bool(reply["counted"])


def _key(key: str | None) -> dict[bytes, bytes]:
    return key_header(secrets.token_hex(16) if key is None else key)


def _path(prompt: str) -> str:
    return f"/prompts/{quote(prompt, safe='')}"


def _prompt(fields: Json) -> Prompt:
    decision = None
    if made := fields["decision"]:
        by = made["by"]
        decision = Decision(
            made["outcome"], made["choice"], made["text"], by["id"], by["name"], made["at"]
        )
    choices = {choice["id"]: choice["label"] for choice in fields["choices"]}
    prompt, chat, text, detail = (fields[name] for name in ("id", "chat", "text", "detail"))
    return Prompt(prompt, chat, text, detail, choices, fields["expires_at"], decision)
