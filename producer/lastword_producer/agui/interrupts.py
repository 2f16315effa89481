"""An agent's interrupts as prompts, and the decisions as its `resume`. These functions are pure."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import orjson

from lastword_producer.providers.loose import (
    Json,
    arguments_object,
    as_object,
    as_objects,
    as_string,
)
from lastword_shared.protocol.asking import approval_prompt, plain_json
from lastword_shared.protocol.messages import ToolCall
from lastword_shared.protocol.prompts import (
    APPROVE,
    DENY,
    LABEL_CHARACTERS,
    MOST_CHOICES,
    Choice,
    Prompt,
)
from lastword_shared.protocol.wording import one_line

NO_MESSAGE = "May I go on?"


@dataclass(frozen=True, slots=True)
class _Form:
    """How a person answers, and what the agent gets for that. With no choices, they type."""

    choices: tuple[Choice, ...]
    payload: Callable[[str], Any]
    """It takes the id of the choice, or the words."""
    hint: Any = None


def prompt_for(interrupt: Json, call: ToolCall | None) -> Prompt:
    """A call is shown as the agent made it, whatever the interrupt says of it."""
    form, text = _form_of(interrupt), as_string(interrupt.get("message")).strip()
    about = form.hint or (None if text else _raised_with(interrupt))
    prompt = Prompt(text or NO_MESSAGE, detail="" if about is None else plain_json(about))
    if call:
        arguments = arguments_object(call.arguments)
        prompt = approval_prompt(call.name, call.arguments if arguments is None else arguments, "")
        prompt = replace(prompt, text=f"{text}\n\n{prompt.text}".strip())
    return replace(
        prompt,
        choices=form.choices,
        takes_text=not form.choices,
        ref=interrupt["id"],
        expires_at=_moment(as_string(interrupt.get("expiresAt"))),
    )


def resume_entry(interrupt: Json, prompt: Prompt) -> Json:
    entry, made = {"interruptId": interrupt["id"]}, prompt.decision
    if made and made.outcome == "answered":
        answer = made.choice or made.text
    elif _reviewed_actions(interrupt):  # LangChain's middleware raises on a cancellation.
        answer = DENY.id
    else:
        return entry | {"status": "cancelled"}
    return entry | {"status": "resolved", "payload": _form_of(interrupt).payload(answer)}


def tools_of(interrupt: Json, call: ToolCall | None) -> list[str]:
    """The names of the tools that an approval of it would run."""
    return [call.name] if call else [as_string(a.get("name")) for a in _reviewed_actions(interrupt)]


def from_langgraph(event: Json) -> Json | None:
    """By default LangGraph reports an interrupt only in a CUSTOM event, and ends as if done."""
    name, value = as_object(event.get("rawEvent")).get("id"), event.get("value")
    if not isinstance(name, str):
        return None
    value = _parsed(value) if isinstance(value, str) else value
    said = {"message": value} if isinstance(value, str) else as_object(value)
    return said | {"id": name, "metadata": {"langgraph": {"raw": value}}}


def _raised_with(interrupt: Json) -> Any:
    """What a graph passed to `interrupt()`."""
    return as_object(as_object(interrupt.get("metadata")).get("langgraph")).get("raw")


def _reviewed_actions(interrupt: Json) -> list[Json]:
    """The calls that LangChain's HumanInTheLoopMiddleware asks about."""
    return as_objects(as_object(_raised_with(interrupt)).get("action_requests"))


def _form_of(interrupt: Json) -> _Form:
    if actions := _reviewed_actions(interrupt):
        verdicts = {APPROVE.id: "approve", DENY.id: "reject"}
        return _Form(
            (APPROVE, DENY),
            lambda answer: {"decisions": [{"type": verdicts[answer]}] * len(actions)},
            [{"name": action.get("name"), "args": action.get("args")} for action in actions],
        )
    schema = as_object(interrupt.get("responseSchema"))
    fields = as_object(schema.get("properties"))
    if not schema and interrupt.get("reason") == "input_required":
        return _Form((), str)
    if not schema or "approved" in fields:
        return _Form((APPROVE, DENY), lambda answer: {"approved": answer == APPROVE.id})
    required = schema.get("required")
    needed = [name for name in fields if isinstance(required, list) and name in required]
    if len(needed := needed or list(fields)) == 1:
        inner = _form_of_value(as_object(fields[needed[0]]))
        return replace(inner, payload=lambda answer: {needed[0]: inner.payload(answer)})
    return _form_of_value(schema)


def _form_of_value(schema: Json) -> _Form:
    values = schema.get("enum")
    if isinstance(values, list) and 0 < len(values) <= MOST_CHOICES:
        labels = (one_line(str(value))[:LABEL_CHARACTERS] for value in values)
        choices = tuple(Choice(str(place), label) for place, label in enumerate(labels))
        return _Form(choices, lambda answer: values[int(answer)])
    if schema.get("type") == "boolean":
        return _Form((APPROVE, DENY), lambda answer: answer == APPROVE.id)
    if schema.get("type") == "string":
        return _Form((), str, values)
    return _Form((), _parsed, schema)


def _parsed(text: str) -> Any:
    """The value that the text spells in JSON, or else the text."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text


def _moment(text: str) -> float:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0
