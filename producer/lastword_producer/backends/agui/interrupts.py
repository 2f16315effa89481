"""An agent's interrupts as prompts, and the decisions as its `resume`. These functions are pure.

Typed words do not say which prompt they are for. So the fields of a form, and all that is answered
in words, are asked one after another, and the agent is resumed after the last.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import orjson

from lastword_producer.backends.loose import arguments_object
from lastword_shared.codec import Json, as_object, as_string
from lastword_shared.model.composing import introduced, saying, sentences
from lastword_shared.model.messages import ToolCall
from lastword_shared.model.model_text import shorten
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    MOST_PROMPTS,
    NO_PROMPT,
    PROMPT_CHARACTERS,
    Prompt,
    approval_prompt,
    plain_json,
)
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from .forms import Field, Form, Refused, form_of, payload_of
from .frameworks import (
    cannot_be_refused,
    described_call,
    has_only_words,
    is_langgraph,
    is_resumed_by_id,
    message_of,
    raised_with,
    reviewed_calls,
    subject_of,
)
from .values import Misfit

NO_MESSAGE, NO_QUESTION = Notice("approval.may_i_go_on"), Notice("form.needs_an_answer")
TOO_LONG = Notice("turn_limit.prompt_characters", most=PROMPT_CHARACTERS)
SUBJECT_CHARACTERS = 8000
MOST_QUESTIONS = 20
"""The interrupts of one run may ask this many things, counting each field of a form."""


@dataclass(frozen=True, slots=True)
class Ask:
    prompt: Prompt
    calls: tuple[str, ...] = ()
    """These are the ids of the calls that an approval would run, as far as they are known."""
    waits_its_turn: bool = False


def asks_for(interrupts: Sequence[Json], waiting: Mapping[str, ToolCall]) -> list[Ask]:
    """Makes the prompts that are asked first. Raises LimitExceeded for more than can be shown.
    `waiting` has the calls without a result, by their ids."""
    asks = _all_asks(interrupts, waiting)
    first = next((ask for ask in asks if ask.waits_its_turn), None)
    return [ask for ask in asks if ask is first or not ask.waits_its_turn]


def further_prompt(
    interrupts: Sequence[Json], waiting: Mapping[str, ToolCall], decided: Sequence[Prompt]
) -> Prompt | None:
    """The prompt to ask before the agent can be resumed: the next, or one whose answer does not
    fit. Someone who has let a prompt expire, or has cancelled one, is asked no more."""
    if not decided or any(p.decision and p.decision.outcome != "answered" for p in decided):
        return None
    answers = {prompt.ref: prompt for prompt in decided}
    for interrupt in interrupts:
        form = form_of(interrupt)
        if not _is_asked_in_turn(form):
            continue
        for ref, field in zip(_refs(interrupt, form), form, strict=True):
            if not (answer := answers.get(ref)):
                return replace(_prompt(ref, interrupts, waiting), replaces=NO_PROMPT)
            try:
                field.value_in(answer)
            except Refused:
                break
            except Misfit as misfit:
                again = _prompt(ref, interrupts, waiting)
                why = Notice("form.answer_again", why=misfit.why)
                return replace(introduced(again, why), replaces=answer.id)
    return None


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


def _is_asked_in_turn(form: Form) -> bool:
    return len(form) > 1 or form[0].takes_text


def _refs(interrupt: Json, form: Form) -> list[str]:
    name = interrupt["id"]
    return [name] if len(form) == 1 else [f"{name}#{place}" for place in range(len(form))]


def _prompt(ref: str, interrupts: Sequence[Json], waiting: Mapping[str, ToolCall]) -> Prompt:
    return next(ask.prompt for ask in _all_asks(interrupts, waiting) if ask.prompt.ref == ref)


def _all_asks(interrupts: Sequence[Json], waiting: Mapping[str, ToolCall]) -> list[Ask]:
    _check_count(len(interrupts))
    made = [(each, ask) for each in interrupts for ask in _asks_of(each, waiting)]
    if len(made) > MOST_QUESTIONS:
        raise TurnLimit(Notice("turn_limit.questions", most=MOST_QUESTIONS))
    named = {call for _, ask in made for call in ask.calls}
    others = [call for call in waiting.values() if call.id not in named]
    tools, ids = tuple(dict.fromkeys(c.name for c in others)), tuple(c.id for c in others)
    asks = []
    for interrupt, ask in made:
        if len(ask.prompt.text) + len(ask.prompt.detail) > PROMPT_CHARACTERS:
            raise TurnLimit(TOO_LONG)
        # An approval that names no call was raised from within one of the others, if there are any.
        may_approve = DENY in ask.prompt.choices or has_only_words(interrupt)
        is_within = may_approve and not ask.prompt.tools
        within = replace(ask, prompt=replace(ask.prompt, tools=tools), calls=ids)
        asks.append(within if is_within else ask)
    return asks


def _asks_of(interrupt: Json, waiting: Mapping[str, ToolCall]) -> Iterator[Ask]:
    """A call is shown as the agent made it, whatever the interrupt says of it."""
    form = form_of(interrupt)
    asked = Prompt(
        message_of(interrupt),
        tuple(form[0].choices),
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
        yield from _fields(interrupt, form, _about(asked, [call]))
    else:
        details = (_shortened(subject_of(interrupt)), _unsaid(interrupt))
        detail = "\n".join(plain_json(_checked(each)) for each in details if each is not None)
        yield from _fields(interrupt, form, Ask(replace(asked, detail=detail)))


def _unsaid(interrupt: Json) -> Any:
    """What a graph has raised in place of a message, unless that is only a question."""
    raised = raised_with(interrupt)
    is_said = message_of(interrupt) and (interrupt.get("message") or len(as_object(raised)) == 1)
    return None if is_said else raised


def _fields(interrupt: Json, form: Form, opening: Ask) -> Iterator[Ask]:
    """Makes a prompt of each field. The first also shows what the whole interrupt is about."""
    for place, (ref, field) in enumerate(zip(_refs(interrupt, form), form, strict=True)):
        start = replace(opening.prompt, text="", says=None, detail="") if place else opening.prompt
        about, question = start.says or start.text, field.question
        if form[1:]:
            question = Notice(
                "form.field", place=place + 1, count=len(form), question=question or ""
            )
        if not (about or question):
            question = NO_MESSAGE if DENY in field.choices else NO_QUESTION
        shown = plain_json(_checked(field.shown)) if field.shown else ""
        prompt = replace(
            saying(start, about, question),
            detail="\n".join(filter(None, (start.detail, shown))),
            choices=tuple(field.choices),
            takes_text=field.takes_text,
            ref=ref,
        )
        yield Ask(prompt, opening.calls, _is_asked_in_turn(form))


def _about(asked: Prompt, calls: Sequence[ToolCall]) -> Ask:
    """Words a prompt for one call, or for several calls of one tool."""
    name, values = calls[0].name, [_arguments(call) for call in calls]
    shown = approval_prompt(name, _checked(values if len(calls) > 1 else values[0]), asked.ref)
    times = Notice("approval.would_run_times", count=len(calls)) if len(calls) > 1 else None
    prompt = saying(asked, asked.text, sentences(shown.says, times))
    prompt = replace(prompt, detail=shown.detail, tools=(name,))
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
    if reviewed_calls(interrupt):
        return resolved | {"payload": {"decisions": _reviews(interrupt, form[0], decided)}}
    by_ref = {prompt.ref: prompt for prompt in decided}
    answers = [by_ref.get(ref) for ref in _refs(interrupt, form)]
    with suppress(Refused, Misfit):
        values = [field.value_in(answer) for field, answer in zip(form, answers, strict=True)]
        return resolved | {"payload": payload_of(form, values)}
    if cannot_be_refused(interrupt):
        return None
    first, is_denied = form[0], answers[0] is not None and answers[0].chosen == DENY
    # LangGraph's cancellation is a value that is true.
    if DENY in first.choices and (is_denied or is_langgraph(interrupt)):
        return resolved | {"payload": payload_of([first], [first.choices[DENY]])}
    return None if is_langgraph(interrupt) else {"interruptId": name, "status": "cancelled"}


def _reviews(interrupt: Json, field: Field, decided: Sequence[Prompt]) -> list[Any]:
    """The decision on each call of a review, from the prompt for that call or for all of them."""
    name = interrupt["id"]
    whole = next((prompt for prompt in decided if prompt.ref == name), None)
    parts = {
        f"{prefix}#{place}": prompt
        for prompt in decided
        for prefix, _, places in [prompt.ref.rpartition("#")]
        for place in places.split(",")
    }
    answers = (parts.get(f"{name}#{n}", whole) for n in range(len(reviewed_calls(interrupt))))
    return [field.choices[APPROVE if each and each.is_approved else DENY] for each in answers]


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
        raise TurnLimit(TOO_LONG)
    return value


def _indented(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:
        raise TurnLimit(Notice("turn_limit.nesting")) from None


def _check_count(prompts: int) -> None:
    if prompts > MOST_PROMPTS:
        raise TurnLimit(Notice("turn_limit.prompts", most=MOST_PROMPTS))


def _moment(text: str) -> float:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0
