"""What a program or an operator does with prompts: offer one, wait for it and decide it."""

import asyncio
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from lastword_shared import clock
from lastword_shared.decoding import valid_text
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import TERMINAL, Address, Person
from lastword_shared.model.given_offers import Mentions
from lastword_shared.model.prompts import (
    DEFAULT_SECONDS,
    LONGEST_SECONDS,
    MOST_CHOICES,
    Choice,
    Decision,
    Means,
    Prompt,
    choice_in,
)
from lastword_shared.model.turn import turn_id
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store.prompts.prompts import AskedPrompt
from lastword_shared.tasks import until
from .callers import COMMAND_LINE, LIBRARY, Caller, Forbidden
from .reports import Report, Table, moment, shortened
from .table import Chat, Context, Key, PromptId, operation

LONGEST_WAIT_SECONDS = 50

_MEANS = {
    "press": "with a button",
    "reply": "in a reply",
    "api": "over the API",
    "command": "with `lastword decide`",
    "terminal": "in the terminal",
    "question": "by moving on",
    "stop": "with /stop, /new or /retry",
}


_GivenChoices = Annotated[list[str | Choice] | dict[str, str], Field(max_length=MOST_CHOICES)]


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
    choices: Annotated[tuple[Choice, ...], BeforeValidator(_as_choices, _GivenChoices)] = ()
    detail: str = ""
    takes_text: bool = False
    approvers: tuple[str, ...] = ()
    mentions: Mentions = ()
    expires_in: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] = DEFAULT_SECONDS


class Answer(_Input):
    choice: str = ""
    text: str = ""
    cancel: bool = False
    by: Annotated[str, Field(max_length=128)] = ""
    """The chat and `lastword turn` show this as the name of whoever decided."""


def describe_decision(prompt: Prompt) -> str:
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
    deed = f"{did} {_MEANS[decision.means]} at {moment(decision.at)}"
    if decision.token in ("", COMMAND_LINE.name, LIBRARY.name):
        return f"{who} {deed}."
    # A token may give any name, so that is quoted, and never stands where a person's would.
    claim = f", in the name of {json.dumps(name, ensure_ascii=False)}" if name else ""
    return f"The token {decision.token} {deed}{claim}."


@dataclass(frozen=True, kw_only=True)
class PromptReport(Prompt):
    __pydantic_config__ = ConfigDict(json_schema_serialization_defaults_required=True)

    chat: str
    turn: str
    asked_at: float
    resumed_as: str

    @classmethod
    def of(cls, asked: AskedPrompt, **more: Any) -> Self:
        own = {each.name: getattr(asked.prompt, each.name) for each in fields(Prompt)}
        place: dict[str, Any] = {"chat": asked.chat, "turn": asked.turn, "asked_at": asked.asked_at}
        return cls(**own, **place, resumed_as=asked.resumed_as, **more)


@dataclass(frozen=True, kw_only=True)
class DecidedPrompt(PromptReport):
    counted: bool


@dataclass(frozen=True, kw_only=True)
class ExplainedPrompt(PromptReport):
    summary: str


def explained(asked: AskedPrompt) -> ExplainedPrompt:
    return ExplainedPrompt.of(asked, summary=describe_decision(asked.prompt))


def view_prompts(prompts: list[Report]) -> Iterator[Table]:
    """A table for each prompt. The detail is shown whole, since an operator may approve by it."""
    for prompt in prompts:
        choices = [choice["id"] for choice in prompt["choices"]]
        rows = [
            ("prompt", prompt["id"]),
            ("chat", prompt["chat"]),
            ("asked in", prompt["ask_in"]),
            ("asks", shortened(prompt["text"], 200)),
            *(("", line) for line in prompt["detail"].split("\n")),
            ("choices", ", ".join(choices + ["any text"] * prompt["takes_text"])),
            ("approvers", ", ".join(prompt["approvers"])),
            ("decision", prompt["summary"]),
            ("resumed as", prompt["resumed_as"]),
        ]
        yield [row for row in rows if row[1]]


@operation("send", route="POST /chats/{chat}/prompts")
async def offer(context: Context, chat: Chat, body: Offer, key: Key = None) -> PromptReport:
    """Ask a chat to choose.

    The same key again asks nothing, and returns the same prompt.
    """
    if (address := Address.parse(chat)).account == TERMINAL:
        raise InvalidInput(f"nothing can be offered in {chat}, which is a terminal's chat")
    expires_at = clock.now() + body.expires_in
    prompt = Prompt(
        body.text,
        body.choices,
        body.detail,
        body.takes_text,
        body.approvers,
        expires_at=expires_at,
        mentions=body.mentions,
    )
    name = turn_id(f"offer {chat}", key)  # It is random without a key, and then safe to repeat.
    offered = await retry_redis(lambda: context.store.prompts.offer(address, prompt, name), BRIEFLY)
    report = await get_prompt(context, offered)
    await context.note_own(chat, report.turn)
    return report


@operation("read", route="GET /prompts/{id}", own_scopes=("send", "ask"))
async def get_prompt(
    context: Context,
    prompt: PromptId,
    *,
    wait: Annotated[
        float, Field(ge=0, le=LONGEST_WAIT_SECONDS, description="Seconds to wait for it.")
    ] = 0,
) -> PromptReport:
    """Read a prompt, as soon as it has its decision or the wait is over."""
    if wait:
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await until(context.stopping, context.store.prompts.wait(prompt))
    asked = await retry_redis(lambda: context.store.prompts.require(prompt), BRIEFLY)
    return PromptReport.of(asked)


@operation("decide", route="POST /prompts/{id}/decision")
async def decide(
    context: Context, prompt: PromptId, body: Answer, key: Key = None
) -> DecidedPrompt:
    """Decide a prompt, whoever its approvers are.

    `counted` is false if it was decided before.
    """
    counts, asked = await _decide(context, prompt, body, "api", key)
    return DecidedPrompt.of(asked, counted=counts)


@operation("decide", command="decide")
async def decide_in_words(
    context: Context,
    prompt: PromptId,
    answer: Annotated[str, Field(description="A choice, such as approve, or words.")] = "",
    *,
    cancel: Annotated[bool, Field(description="Cancel the prompt.")] = False,
    by: Annotated[str, Field(description="The name to show as who decided.")] = "",
) -> ExplainedPrompt:
    """Decide a prompt, whoever its approvers are."""
    if bool(answer) == cancel:
        raise InvalidInput("give either an answer or --cancel")
    asked = await get_prompt(context, prompt)
    choice = next((c for c in asked.choices if c.id == answer), None) or choice_in(answer, asked)
    chosen, text = (choice.id, "") if choice else ("", answer)
    said = Answer(choice=chosen, text=text, cancel=cancel, by=by[:128])
    counts, after = await _decide(context, prompt, said, "command")
    if not counts:
        raise InvalidInput(f"this prompt was decided already. {describe_decision(after.prompt)}")
    return explained(after)


async def _decide(
    context: Context, prompt: str, answer: Answer, means: Means, key: str | None = None
) -> tuple[bool, AskedPrompt]:
    """Stores a decision, whoever the prompt's approvers are."""
    if answer.cancel and (answer.choice or answer.text):
        raise InvalidInput("a prompt is either answered or cancelled, not both")
    if context.caller.accounts is not None and not answer.cancel:
        _check_not_the_operators(context.caller, await get_prompt(context, prompt))
    decision = Decision(
        "cancelled" if answer.cancel else "answered",
        means,
        answer.choice,
        valid_text(answer.text),
        Person(name=valid_text(answer.by)),
        key=turn_id(f"decision {prompt}", key) if key else secrets.token_hex(10),
        token=context.caller.name,
    )
    return await retry_redis(lambda: context.store.prompts.decide(prompt, decision), BRIEFLY)


def _check_not_the_operators(caller: Caller, prompt: Prompt) -> None:
    """A customer's token must not approve what the operator's rule keeps from that customer."""
    is_elsewhere = prompt.ask_in and not caller.may_see(Address.parse(prompt.ask_in).account)
    if is_elsewhere or prompt.is_for_the_operator:
        raise Forbidden(
            "the operator's rules have this prompt decided outside this token's accounts, so the "
            "token can only cancel it"
        )
