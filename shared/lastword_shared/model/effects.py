"""Tells a chat which tools ran twice, or had run before its answer broke off."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from lastword_shared.notices import Notice
from .events import Final, Tool
from .turn import TurnRecord

MOST_NAMED = 10
NOT_STOPPED = Notice("ending.job_not_stopped")
TAKEN_OVER = Notice("ending.taken_over")
UNSEEN_STEP = Notice("ending.unseen_step")


def with_effects(
    final: Final,
    turns: Sequence[TurnRecord],
    never_ran: Iterable[str],
    is_approval_open: bool = False,
) -> Final:
    """Adds the tools to the notice of a final that is not whole.

    `turns` has the final's own turn and then those that it resumes. Whoever stops an answer has
    seen its tools, and is told only of a call that was cut off. `is_approval_open` says that
    something approved has given no result, though it may be no call.
    """
    if final.status == "done":
        return final
    finals = [*(turn.final for turn in reversed(turns[1:]) if turn.final), final]
    calls = {(tool.call, tool.name): tool for each in finals for tool in _tools_in(each)}
    left_out = {*never_ran, *(call for pair in pairwise(turns) for call in _refused_calls(*pair))}
    tools = [tool for tool in calls.values() if tool.call not in left_out]

    if final.status != "stopped" and (ran := [t for t in tools if t.state != "running"]):
        final = with_sentence(final, Notice("ending.had_run", tools=_named(ran)))
    if cut_off := [tool for tool in tools if tool.state == "running"]:
        return with_sentence(final, Notice("ending.had_begun", tools=_named(cut_off)))
    return with_sentence(final, Notice("ending.approved_had_begun")) if is_approval_open else final


def with_repeats(final: Final, tools: Iterable[str]) -> Final:
    """Adds to the notice of any final that these tools were run a second time."""
    names = _once_each(tools)
    return with_sentence(final, Notice("ending.ran_again", tools=names)) if names else final


def with_sentence(final: Final, sentence: Notice) -> Final:
    return final.ending_with(*final.endings, sentence)


def taken_over(final: Final, turn: TurnRecord) -> Final:
    """Ends an answer that a pause has stopped. It names what was approved and will never run."""
    unused = (p for p in turn.resumed_prompts if p.is_approved and p.id not in turn.prompting.spent)
    names = [Notice.tool(p.tools[0][:64]) if p.tools else Notice("ending.a_step") for p in unused]
    final = final.ending_with(TAKEN_OVER)
    return (
        with_sentence(final, Notice("ending.approved_did_not_run", tools=names)) if names else final
    )


def _refused_calls(resuming: TurnRecord, asking: TurnRecord) -> list[str]:
    """An outside agent announces a call before it asks about it, and gives a refusal a result."""
    approved = {
        name for prompt in resuming.resumed_prompts if prompt.is_approved for name in prompt.tools
    }
    refused = {name for prompt in resuming.resumed_prompts for name in prompt.tools} - approved
    announced = _tools_in(asking.final) if asking.final else []
    return [tool.call for tool in announced if tool.state == "running" and tool.name in refused]


def _tools_in(final: Final) -> list[Tool]:
    return [tool for segment in final.segments for tool in segment.tools]


def _once_each(tools: Iterable[str]) -> list[Notice]:
    return list(dict.fromkeys(map(Notice.tool, tools)))


def _named(tools: Iterable[Tool]) -> Notice | list[Notice]:
    names = _once_each(tool.name for tool in tools)
    more = len(names) - MOST_NAMED
    return Notice("lists.more", items=names[:MOST_NAMED], count=more) if more > 0 else names
