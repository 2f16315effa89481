"""What a tool can learn of its call, and say about it. Importing this is cheap."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from lastword_producer.backends.approvers import Approval
from lastword_shared.model.address import Address, Person
from lastword_shared.model.offers import Link, Offers, check_approvers_to_mention

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = "__lastword_tool__"


@dataclass(frozen=True, slots=True)
class Question:
    """Who asks, and where. It comes from the platform, and nothing that a model writes is in it."""

    chat: str
    sender: Person
    turn: str
    metadata: dict[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """It is that of the chat's account."""
    language: str = ""
    """It is the account's or else the asker's, as a tag such as `pt-BR`, if either is known."""


@dataclass(slots=True)
class RunningCall:
    id: str
    question: Question | None = None
    progress: str = ""
    """The tool's latest report. Any thread may set it, and the toolbox reads it at its own pace."""
    offers: Offers = field(default_factory=Offers)


@dataclass(frozen=True, slots=True)
class ToolOptions:
    timeout: float | None = None
    approval: Approval | None = None


RUNNING_CALL: ContextVar[RunningCall | None] = ContextVar("running_call", default=None)


def current_call_id() -> str | None:
    """The id of the call that this tool is serving, or None outside a tool.

    A tool that was running when its worker died runs again with the same id, so it suits as an
    idempotency key.
    """
    call = RUNNING_CALL.get()
    return call.id if call else None


def current_question() -> Question | None:
    """The question that this tool was called for, or None outside a tool."""
    call = RUNNING_CALL.get()
    return call.question if call else None


def report_progress(text: str) -> None:
    """Puts a few words on the tool's status line. It never waits, and does nothing outside a tool.

    It may be called at any rate, since only the latest report is shown.
    """
    if call := RUNNING_CALL.get():
        call.progress = str(text)


def add_offers(
    *,
    links: Sequence[Link | tuple[str, str] | Mapping[str, str]] | Mapping[str, str] = (),
    suggestions: Sequence[str] = (),
    feedback: bool | None = None,
) -> None:
    """Puts links, suggested replies or thumbs under the answer, unless this tool then fails.

    It raises for an offer that is not valid, and does nothing else outside a tool.
    """
    from lastword_shared.model.given_offers import read_offers  # It brings pydantic.

    offers = read_offers({"links": links, "suggestions": suggestions, "feedback": feedback})
    if call := RUNNING_CALL.get():
        call.offers = call.offers.adding(offers)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    timeout: float | None = None,
    approve: bool = False,
    approvers: Sequence[str | int] = (),
    ask_in: str | None = None,
    accounts: Sequence[str] = (),
    self_approval: bool | None = None,
    mention: bool = False,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    timeout: float | None = None,
    approve: bool = False,
    approvers: Sequence[str | int] = (),
    ask_in: str | None = None,
    accounts: Sequence[str] = (),
    self_approval: bool | None = None,
    mention: bool = False,
) -> F | Callable[[F], F]:
    """Sets a tool's options. `timeout` is in seconds, and replaces `agent.tool_seconds`.

    With any of the others, each call waits for approval: by `approvers` if there are any, and in
    the chat `ask_in` if that is given. The rest are as in `agent.approvals`.
    """
    if not (function is None or callable(function)):
        raise TypeError("options are given by name, as in @tool(timeout=300)")
    if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
        raise ValueError("a tool's timeout must be a number of seconds above 0")
    if not isinstance(approvers, list | tuple):
        raise TypeError('approvers is a list of ids, as in approvers=["1001"]')
    if not isinstance(accounts, list | tuple):
        raise TypeError('accounts is a list of names, as in accounts=["telegram"]')
    chat = None if ask_in is None else str(Address.parse(ask_in))
    needs_approval = approve or approvers or chat or accounts or self_approval is not None
    rule = Approval(tuple(map(str, approvers)), chat, tuple(accounts), self_approval, mention)
    if mention:
        check_approvers_to_mention(rule.approvers)
    approval = rule if needs_approval else None

    def mark(function: F) -> F:
        setattr(function, _OPTIONS, ToolOptions(timeout, approval))
        return function

    return mark(function) if function else mark


def options_of(function: Callable[..., Any]) -> ToolOptions:
    return getattr(function, _OPTIONS, ToolOptions())
