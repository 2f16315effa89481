"""A turn's prompts, each with a sentence on how it stands."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from lastword_producer.operations.table import Report, moment
from lastword_shared.decoding import valid_text
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import TERMINAL, Address, Person
from lastword_shared.model.prompts import (
    DEFAULT_SECONDS,
    LONGEST_SECONDS,
    Choice,
    Decision,
    Means,
    Prompt,
)
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import briefly
from lastword_shared.store import Store
from lastword_shared.store.prompts import AskedPrompt
from lastword_shared.store.turns.attempts import turn_id


def _as_choices(value: Any) -> Any:
    """A bare label is its own id, and a mapping goes from ids to labels."""
    if isinstance(value, Mapping):
        return [{"id": key, "label": label} for key, label in value.items()]
    if isinstance(value, list | tuple):
        return [{"id": each, "label": each} if isinstance(each, str) else each for each in value]
    return value


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


class Offer(_Input):
    text: str
    choices: Annotated[tuple[Choice, ...], BeforeValidator(_as_choices)] = ()
    detail: str = ""
    takes_text: bool = False
    approvers: tuple[str, ...] = ()
    expires_in: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] = DEFAULT_SECONDS


class Answer(_Input):
    choice: str = ""
    text: str = ""
    cancel: bool = False
    by: Annotated[str, Field(max_length=128)] = ""
    """The chat and `lastword turn` show this as the name of whoever decided."""


@dataclass(frozen=True)
class Offers:
    store: Store

    async def offer(self, chat: Address, offer: Offer, key: str | None) -> str:
        if chat.account == TERMINAL:
            raise InvalidInput(f"nothing can be offered in {chat}, which is a terminal's chat")
        expires_at = time.time() + offer.expires_in
        prompt = Prompt(
            offer.text,
            offer.choices,
            offer.detail,
            offer.takes_text,
            offer.approvers,
            "",
            expires_at,
        )
        name = turn_id(f"offer {chat}", key)  # It is random without a key, and then safe to repeat.
        return await briefly(lambda: self.store.prompts.offer(chat, prompt, name))

    async def get(self, prompt: str, wait: float = 0) -> AskedPrompt:
        """Returns as soon as the prompt is decided, and after `wait` seconds in any case."""
        with suppress(TimeoutError):
            if wait:
                async with asyncio.timeout(wait):
                    return await self.store.prompts.wait(prompt)
        return await briefly(lambda: self.store.prompts.require(prompt))

    async def waiting(
        self, chat: Address | None, offset: int = 0, limit: int = 100
    ) -> list[AskedPrompt]:
        return await briefly(lambda: self.store.prompts.waiting(chat, offset, limit))

    async def decide(
        self, prompt: str, answer: Answer, means: Means, key: str | None = None
    ) -> tuple[bool, AskedPrompt]:
        """Whoever can call this runs the bot, and so may decide any prompt."""
        if answer.cancel and (answer.choice or answer.text):
            raise InvalidInput("a prompt is either answered or cancelled, not both")
        decision = Decision(
            "cancelled" if answer.cancel else "answered",
            means,
            answer.choice,
            valid_text(answer.text),
            Person(name=valid_text(answer.by)),
            key=turn_id(f"decision {prompt}", key) if key else secrets.token_hex(10),
        )
        return await briefly(lambda: self.store.prompts.decide(prompt, decision))


def described(asked: AskedPrompt) -> dict[str, Any]:
    """A prompt as the HTTP API and `--json` give it."""
    fields = asdict(asked.prompt)
    place = {"chat": asked.chat, "turn": asked.turn, "asked_at": asked.asked_at}
    return fields | place | {"choices": list(fields["choices"]), "resumed_as": asked.resumed_as}


_MEANS = {
    "press": "with a button",
    "reply": "in a reply",
    "api": "over the API",
    "command": "with `lastword decide`",
    "terminal": "in the terminal",
    "question": "by moving on",
    "stop": "with /stop, /new or /retry",
}


def of_turn(turn: TurnRecord) -> list[Report]:
    asked_at = turn.finished_at or 0
    return [
        summarised(AskedPrompt(prompt, turn.chat, turn.id, asked_at, turn.resumed_as))
        for prompt in turn.prompts
    ]


def standing(prompt: Prompt) -> str:
    if not (decision := prompt.decision):
        return f"It waits until {moment(prompt.expires_at)}."
    if decision.outcome == "expired":
        return f"It expired at {moment(decision.at)}."
    if decision.means == "rule":
        return f"It was withdrawn at {moment(decision.at)}, since its rule had changed."
    name, person = decision.by.name, decision.by.id
    who = f"{name} ({person})" if name and person else name or person or "The operator"
    did = "cancelled it" if decision.outcome == "cancelled" else "answered"
    did = f"chose {prompt.chosen.label}" if prompt.chosen else did
    return f"{who} {did} {_MEANS[decision.means]} at {moment(decision.at)}."


def summarised(asked: AskedPrompt) -> Report:
    return described(asked) | {"summary": standing(asked.prompt)}
