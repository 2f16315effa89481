"""An agent's interrupts as prompts, and the decisions as its `resume`. These functions are pure.

What frameworks put in an interrupt beyond the protocol is read as ag-ui-langgraph 0.0.47,
ag-ui-crewai 1.0.0, ag-ui-strands 1.0.2 and ag-ui-adk 0.11.0 write it.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import orjson

from lastword_producer.backends.builtin.providers.loose import arguments_object
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_json
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.messages import ToolCall
from lastword_shared.model.model_text import one_line, shorten
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    LABEL_CHARACTERS,
    MOST_CHOICES,
    MOST_PROMPTS,
    PROMPT_CHARACTERS,
    Choice,
    Prompt,
    approval_prompt,
    plain_json,
)

INTERRUPT_CHARACTERS = 250_000
"""The interrupts of one run may come to this much, as JSON."""
_CREWAI = "crewai:human_feedback"
_LANGGRAPH_ID = re.compile("[0-9a-f]{32}")


def announced_interrupt(event: Json) -> Json | None:
    """Reads an `on_interrupt` event. By default LangGraph and CrewAI report an interrupt only so,
    and end their run as if it were done."""
    raised, value = as_object(event.get("rawEvent")), event.get("value")
    if isinstance(value, str) and len(value) <= INTERRUPT_CHARACTERS:
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    said = {"message": value} if isinstance(value, str) else as_object(value)
    if not isinstance(raised.get("id"), str):
        return said if said.get("reason") == _CREWAI and isinstance(said.get("id"), str) else None
    spelt_as_in_python = {
        "toolCallId": said.get("tool_call_id"),
        "responseSchema": said.get("response_schema") or raised.get("response_schema"),
        "expiresAt": said.get("expires_at"),
    }
    ours = {"id": raised["id"], "metadata": {"langgraph": {"raw": value}}}
    return spelt_as_in_python | said | ours


def is_langgraph(interrupt: Json) -> bool:
    return "langgraph" in _metadata(interrupt)


def is_resumed_by_id(interrupt: Json) -> bool:
    """Whether LangGraph would know its id as a key in `Command(resume={id: value})`."""
    return is_langgraph(interrupt) and bool(_LANGGRAPH_ID.fullmatch(interrupt["id"]))


def raised_with(interrupt: Json) -> Any:
    """What a graph passed to `interrupt()`."""
    return as_object(_metadata(interrupt).get("langgraph")).get("raw")


def is_review(interrupt: Json) -> bool:
    """Whether LangChain's HumanInTheLoopMiddleware raised it, in either of its modes."""
    raised = as_object(raised_with(interrupt))
    return raised.get("type") == "tool_approval" or bool(reviewed_calls(interrupt))


def reviewed_calls(interrupt: Json) -> list[ToolCall]:
    """The calls that the middleware asks about in one batch. It does not give their ids."""
    actions = as_objects(as_object(raised_with(interrupt)).get("action_requests"))
    return [_call("", action.get("name"), action.get("args")) for action in actions]


def described_call(interrupt: Json) -> ToolCall | None:
    """The one call that it says it is about. ADK's `toolCallId` names only a wrapper of that."""
    metadata, raised = _metadata(interrupt), as_object(raised_with(interrupt))
    if original := as_object(as_object(metadata.get("adk")).get("originalFunctionCall")):
        return _call(original.get("id"), original.get("name"), original.get("args"))
    if raised.get("type") == "tool_approval":
        return _call(raised.get("tool_call_id"), raised.get("name"), raised.get("args"))
    if "strandsName" in metadata and "reason" not in metadata:
        name, arguments = metadata.get("tool_name"), metadata.get("tool_input")
        return _call(interrupt.get("toolCallId"), name, arguments)
    return None


def subject_of(interrupt: Json) -> Any:
    """What CrewAI or Strands wants a person to look at."""
    metadata = _metadata(interrupt)
    return as_object(metadata.get("crewai")).get("output", metadata.get("reason"))


def cannot_be_refused(interrupt: Json) -> bool:
    """Whether any resume at all may be taken for a yes.

    CrewAI goes on whatever the feedback is, and takes its first option for a cancellation. Strands
    wraps each answer to a tool's own `interrupt()`, and each cancellation, in a value that is true.
    """
    if interrupt.get("reason") == _CREWAI:
        return True
    is_from_strands = interrupt["id"].startswith("v1:") or "reason" in _metadata(interrupt)
    return is_from_strands and not (interrupt.get("responseSchema") or interrupt.get("toolCallId"))


def _metadata(interrupt: Json) -> Json:
    return as_object(interrupt.get("metadata"))


def _call(name: Any, tool: Any, arguments: Any) -> ToolCall:
    return ToolCall(as_string(name), as_string(tool), valid_json(arguments or {}))


@dataclass(frozen=True, slots=True)
class Form:
    choices: tuple[Choice, ...]
    """With none, the person types."""
    payload: Callable[[str], Any]
    """It takes the id of the choice, or the words."""
    hint: Any = None


def form_of(interrupt: Json) -> Form:
    if is_review(interrupt):
        return _approval({"type": "approve"}, {"type": "reject"})
    schema = as_object(interrupt.get("responseSchema"))
    fields = as_object(schema.get("properties"))
    if not schema and interrupt.get("reason") == "input_required":
        return Form((), str)
    if not schema and is_langgraph(interrupt):
        # No other value is false both for `if interrupt(...)` and for its `.get("approved")`.
        return _approval({"approved": True}, {})
    if not schema or "approved" in fields:
        return _approval({"approved": True}, {"approved": False})
    required = schema.get("required")
    needed = [name for name in fields if isinstance(required, list) and name in required]
    if len(needed := needed or list(fields)) == 1:
        inner = _form_of_value(as_object(fields[needed[0]]))
        return replace(inner, payload=lambda answer: {needed[0]: inner.payload(answer)})
    return _form_of_value(schema)


def _form_of_value(schema: Json) -> Form:
    values = schema.get("enum")
    if isinstance(values, list) and 0 < len(values) <= MOST_CHOICES:
        labels = (one_line(str(value))[:LABEL_CHARACTERS] for value in values)
        choices = tuple(Choice(str(place), label) for place, label in enumerate(labels))
        return Form(choices, lambda answer: values[int(answer)])
    if schema.get("type") == "boolean":
        return _approval(True, False)
    if schema.get("type") == "string":
        return Form((), str, values)
    return Form((), _parsed, schema)


def _approval(yes: Any, no: Any) -> Form:
    return Form((APPROVE, DENY), lambda answer: yes if answer == APPROVE.id else no)


def _parsed(text: str) -> Any:
    """The value that the text spells in JSON, or else the text."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text


NO_MESSAGE = "May I go on?"
SUBJECT_CHARACTERS = 8000


@dataclass(frozen=True, slots=True)
class Ask:
    prompt: Prompt
    calls: tuple[str, ...] = ()
    """These are the ids of the calls that an approval would run, as far as they are known."""


def asks_for(interrupts: Sequence[Json], waiting: Mapping[str, ToolCall]) -> list[Ask]:
    """Makes a prompt for each interrupt, or for each call in it. Raises LimitExceeded for more
    than can be shown. `waiting` has the calls without a result, by their ids."""
    _check_count(len(interrupts))
    asks = [ask for interrupt in interrupts for ask in _asks_of(interrupt, waiting)]
    named = {call for ask in asks for call in ask.calls}
    others = [call for call in waiting.values() if call.id not in named]
    # An approval that names no call was raised from within one of the others, if there are any.
    tools, ids = tuple(dict.fromkeys(c.name for c in others)), tuple(c.id for c in others)
    return [
        Ask(replace(ask.prompt, tools=tools), ids)
        if DENY in ask.prompt.choices and not ask.prompt.tools
        else ask
        for ask in asks
    ]


def resume_for(interrupts: Sequence[Json], decided: Sequence[Prompt]) -> list[Json] | None:
    """Returns None if a refusal among the decisions could be taken for an approval."""
    entries = [_entry(interrupt, decided) for interrupt in interrupts]
    if None in entries:
        return None
    resume = [entry for entry in entries if entry]
    payloads = {entry["interruptId"]: entry.get("payload") for entry in resume}
    # LangGraph's server hands a lone payload to the graph as it is, and fails on several. The
    # graph takes an empty object for no answer, but reads any answers from a map by their ids.
    needs_a_map = len(payloads) > 1 or {} in payloads.values()
    if needs_a_map and all(map(is_resumed_by_id, interrupts)):
        return [resume[0] | {"payload": payloads}]
    return resume


def _asks_of(interrupt: Json, waiting: Mapping[str, ToolCall]) -> Iterator[Ask]:
    """A call is shown as the agent made it, whatever the interrupt says of it."""
    form, text = form_of(interrupt), as_string(interrupt.get("message")).strip()
    asked = Prompt(
        text,
        form.choices,
        takes_text=not form.choices,
        ref=interrupt["id"],
        expires_at=_moment(as_string(interrupt.get("expiresAt"))),
    )
    described = described_call(interrupt)
    named = described.id if described else as_string(interrupt.get("toolCallId"))
    if reviewed := reviewed_calls(interrupt):
        calls = _with_ids(reviewed, waiting)
        for places in _groups(calls):
            ref = f"{asked.ref}#{','.join(map(str, places))}"
            yield _about(replace(asked, ref=ref), [calls[place] for place in places])
    elif call := waiting.get(named) or described:
        yield _about(asked, [call])
    else:
        about = form.hint or (None if text else raised_with(interrupt))
        details = (_shortened(subject_of(interrupt)), about)
        detail = "\n".join(plain_json(_checked(each)) for each in details if each is not None)
        yield Ask(replace(asked, text=text or NO_MESSAGE, detail=detail))


def _about(asked: Prompt, calls: Sequence[ToolCall]) -> Ask:
    """Words a prompt for one call, or for several calls of one tool."""
    name, values = calls[0].name, [_arguments(call) for call in calls]
    shown = approval_prompt(name, _checked(values if len(calls) > 1 else values[0]), asked.ref)
    times = f" It would run {len(calls)} times." if len(calls) > 1 else ""
    text = f"{asked.text}\n\n{shown.text}{times}".strip()
    prompt = replace(asked, text=text, detail=shown.detail, tools=(name,))
    return Ask(prompt, tuple(call.id for call in calls if call.id))


def _with_ids(reviewed: Sequence[ToolCall], waiting: Mapping[str, ToolCall]) -> list[ToolCall]:
    """Gives each call of a review the id of a waiting call that is the same."""
    ids: dict[tuple[str, bytes], list[str]] = {}
    for call in reversed(list(waiting.values())):
        ids.setdefault(_signature(call), []).append(call.id)
    return [replace(call, id=(ids.get(_signature(call)) or [""]).pop()) for call in reviewed]


def _signature(call: ToolCall) -> tuple[str, bytes]:
    return call.name, orjson.dumps(_arguments(call), option=orjson.OPT_SORT_KEYS)


def _groups(calls: Sequence[ToolCall]) -> list[list[int]]:
    """The places of the calls that share a prompt. Only too many calls share any, by their tool."""
    groups: dict[int | str, list[int]] = {}
    for place, call in enumerate(calls):
        groups.setdefault(call.name if len(calls) > MOST_PROMPTS else place, []).append(place)
    _check_count(len(groups))
    return list(groups.values())


def _entry(interrupt: Json, decided: Sequence[Prompt]) -> Json | None:
    name, form = interrupt["id"], form_of(interrupt)
    resolved = {"interruptId": name, "status": "resolved"}
    whole = next((prompt for prompt in decided if prompt.ref == name), None)
    if reviewed := reviewed_calls(interrupt):
        parts = {
            f"{prefix}#{place}": prompt
            for prompt in decided
            for prefix, _, places in [prompt.ref.rpartition("#")]
            for place in places.split(",")
        }
        answers = (_answer(parts.get(f"{name}#{n}", whole)) for n in range(len(reviewed)))
        return resolved | {"payload": {"decisions": list(map(form.payload, answers))}}
    if whole and whole.lets_it_go_on:
        return resolved | {"payload": form.payload(_answer(whole))}
    if cannot_be_refused(interrupt):
        return None
    if is_langgraph(interrupt):  # Its cancellation is a value that is true.
        return resolved | {"payload": form.payload(DENY.id)} if DENY in form.choices else None
    if whole and whole.chosen:
        return resolved | {"payload": form.payload(DENY.id)}
    return {"interruptId": name, "status": "cancelled"}


def _answer(prompt: Prompt | None) -> str:
    made = prompt.decision if prompt and prompt.lets_it_go_on else None
    return made.choice or made.text if made else DENY.id


def _arguments(call: ToolCall) -> Any:
    arguments = arguments_object(call.arguments)
    return call.arguments if arguments is None else arguments


def _shortened(subject: Any) -> Any:
    """A draft that is under review may be long, and is then shown by its start and its end."""
    if subject is None:
        return None
    text = subject if isinstance(subject, str) else _indented(subject)
    return subject if len(text) <= SUBJECT_CHARACTERS else shorten(text, SUBJECT_CHARACTERS)


def _checked(value: Any) -> Any:
    """Refuses what no prompt can hold, before the slow work of escaping it."""
    if len(_indented(value)) > PROMPT_CHARACTERS:
        raise LimitExceeded(f"a prompt may have {PROMPT_CHARACTERS:,} characters")
    return value


def _indented(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:
        raise LimitExceeded("its subject is nested too deeply") from None


def _check_count(prompts: int) -> None:
    if prompts > MOST_PROMPTS:
        raise LimitExceeded(f"a turn may ask {MOST_PROMPTS} things at once")


def _moment(text: str) -> float:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0
