"""What an interrupt asks, field by field, and the payload that the answers make. It is pure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from lastword_shared.codec import Json, as_object, as_string
from lastword_shared.model.composing import lines
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    MOST_CHOICES,
    NO,
    SKIP,
    YES,
    Choice,
    Prompt,
    choices_named,
)
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from lastword_shared.text.fences import literal
from .frameworks import has_only_words, is_langgraph, is_review, message_of
from .values import Misfit, hint_for, is_json, options_of, read_value, resolved
from .wording import asks_for_information, declines, may_be_no_answer

MOST_FIELDS = 20
DEEPEST = 3
"""An object that lies deeper in a form than this is typed as JSON."""
_TITLE_CHARACTERS = 100
_DESCRIPTION_CHARACTERS = 1000
_SKIPPED = object()
_QUOTES = '"“”„«»「」'


class Refused(Exception):
    """The person has said no, or has given no answer."""


@dataclass(frozen=True, slots=True)
class Field:
    choices: Mapping[Choice, Any]
    """Each has the value that it stands for."""
    read: Callable[[str], Any] | None = None
    """It makes a value of typed words, if those are an answer."""
    path: tuple[str, ...] = ()
    """It leads to the value's place in the payload. With none, the value is the payload."""
    question: Notice | None = None
    shown: Any = None
    """It is what the person must see as JSON in order to answer."""

    @property
    def takes_text(self) -> bool:
        return self.read is not None

    def value_in(self, answer: Prompt | None) -> Any:
        """Raises Refused or Misfit if the prompt's decision gives none."""
        if not (answer and answer.decision and answer.lets_it_go_on):
            raise Refused
        if answer.chosen and answer.chosen in self.choices:
            return self.choices[answer.chosen]
        if not (self.read and answer.decision.text):
            raise Misfit(Notice("form.no_answer"))
        return self.read(answer.decision.text)


Form = Sequence[Field]


def form_of(interrupt: Json) -> Form:
    """Has at least one field. Raises LimitExceeded for too many."""
    if is_review(interrupt):
        return [_approval({"type": "approve"}, {"type": "reject"})]
    if schema := as_object(interrupt.get("responseSchema")):
        return _form_of_schema(schema)
    if interrupt.get("reason") == "input_required":
        return [Field({}, str)]
    if has_only_words(interrupt) and asks_for_information(message := message_of(interrupt)):
        return [Field({}, partial(_read_with_care, message))]
    # No other value is false both for LangGraph's `if interrupt(...)` and its `.get("approved")`.
    return [_approval({"approved": True}, {} if is_langgraph(interrupt) else {"approved": False})]


def payload_of(form: Form, values: Sequence[Any]) -> Any:
    if not form[0].path:
        return values[0]
    payload: Json = {}
    for field, value in zip(form, values, strict=True):
        if value is not _SKIPPED:
            parent = payload
            for name in field.path[:-1]:
                parent = parent.setdefault(name, {})
            parent[field.path[-1]] = value
    return payload


def _approval(yes: Any, no: Any, *path: str) -> Field:
    return Field({APPROVE: yes, DENY: no}, path=path)


def _read_with_care(message: str, reply: str) -> str:
    """Only its words say that the message is no approval, and the agent may take any for a yes."""
    if declines(reply):
        raise Refused
    if may_be_no_answer(reply, message):
        raise Misfit(Notice("form.perhaps_no_answer"))
    within = reply[1:-1] if reply[0] in _QUOTES and reply[-1] in _QUOTES else ""
    return within if may_be_no_answer(within, message) else reply


def _form_of_schema(root: Json) -> Form:
    schema = resolved(root, root)
    properties = as_object(schema.get("properties"))
    if schema.get("type") == "boolean":
        return [_approval(True, False)]
    if not properties:
        return [_field(schema, (), "", is_required=True)]
    needed = [name for name in properties if name in _required(schema)]
    if "approved" in properties:  # What is optional beside an approval is not worth a prompt.
        rest = {name: properties[name] for name in needed if name != "approved"}
        return [_approval(True, False, "approved"), *_fields(schema | {"properties": rest}, root)]
    only, *others = needed or properties
    if not others and resolved(properties[only], root).get("type") == "boolean":
        return [_approval(True, False, only)]
    # To skip the one thing that is asked would be to refuse it.
    return _fields(schema if len(properties) > 1 else schema | {"required": [only]}, root)


def _fields(schema: Json, root: Json) -> list[Field]:
    fields = list(islice(_walk(schema, root, (), "", is_required=True), MOST_FIELDS + 1))
    if len(fields) > MOST_FIELDS:
        raise TurnLimit(Notice("turn_limit.fields", most=MOST_FIELDS))
    return fields


def _walk(
    schema: Json, root: Json, path: tuple[str, ...], within: str, is_required: bool
) -> Iterator[Field]:
    """The fields of an object, with those of the objects in it."""
    for name, written in as_object(schema.get("properties")).items():
        inner = resolved(written, root)
        # A definition's own title is the name of a class.
        title = as_string(as_object(written).get("title")) or name.replace("_", " ").capitalize()
        is_needed = is_required and name in _required(schema)
        if as_object(inner.get("properties")) and len(path) + 1 < DEEPEST:
            yield from _walk(inner, root, (*path, name), f"{within}{title}: ", is_needed)
        else:
            yield _field(inner, (*path, name), within + title, is_needed)


def _field(schema: Json, path: tuple[str, ...], title: str, is_required: bool) -> Field:
    skip = {} if is_required else {SKIP: _SKIPPED}
    heading = literal(title[:_TITLE_CHARACTERS]) if title.strip() else ""
    description = as_string(schema.get("description"))[:_DESCRIPTION_CHARACTERS]
    options, hint = options_of(schema), None
    if schema.get("type") == "boolean" and not options:
        field = Field({YES: True, NO: False, **skip})
    elif 0 < len(options) <= MOST_CHOICES - len(skip):
        choices = choices_named([name for name, _ in options], *skip)
        field = Field(dict(zip(choices, (value for _, value in options), strict=True)) | skip)
    else:
        listed = [name for name, _ in options or options_of(as_object(schema.get("items")))]
        shown = schema if is_json(schema) else listed
        field, hint = Field(skip, partial(read_value, schema), shown=shown), hint_for(schema)
    parts = Notice("form.optional", title=heading) if skip else heading, description.strip(), hint
    return replace(field, path=path, question=lines(*parts) if any(parts) else None)


def _required(schema: Json) -> list[Any]:
    names = schema.get("required")
    return names if isinstance(names, list) else []
